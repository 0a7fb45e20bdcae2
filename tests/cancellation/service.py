"""Faults in the replies of the service."""

from durable_execution.protocol.transport import ServiceError


def on_update(runner, name, action, replace):
    """Hands `replace(send)` the first checkpoint that holds this update."""
    pending = [replace]

    def intercept(request, send):
        if pending and any((u.get("Name"), u["Action"]) == (name, action) for u in request["Updates"]):
            return pending.pop()(send)
        return send()

    runner._platform.interceptors.append(intercept)


def fail_calls(runner, failing):
    """Answers with a 500 for as long as `failing()` holds."""

    def intercept(request, send):
        if failing():
            raise ServiceError(500, "ServiceException", "down")
        return send()

    runner._platform.interceptors.append(intercept)


def refuse(send):
    raise ServiceError(400, "InvalidParameterValueException", "Invalid checkpoint token")


def pause(story, send):
    """The service answers the first checkpoint after a pause without a token."""
    local = story.runner._world.service
    local.pause(story.execution.arn)
    reply = send()
    local.resume(story.execution.arn)
    return reply


def answer(runner, callback_id, text):
    runner._world.service.succeed_callback(callback_id, text)
