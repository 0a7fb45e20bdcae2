"""Puts a saved history back into a local service, by repeating the calls that made it."""

import re

from tests.compatibility.goldens import Stage

_OPERATION_EVENT = re.compile("(Step|Wait|Callback|Context|ChainedInvoke)(.+)")
_ACTIONS = {"Started": "START", "Succeeded": "SUCCEED", "Failed": "FAIL", "Cancelled": "CANCEL"}


def load(workflows, function, events, payload=None):
    """The stage's clock stands at the last event, and an invocation follows whether or not anything is due."""
    first = events[0]
    stage = Stage(workflows, function, first["Name"], first["Id"], first["EventTimestamp"], payload)
    service, arn = stage.service, stage.arn
    invocation = service.begin_invocation(arn)
    token = invocation.event["CheckpointToken"]
    callbacks, invokes = {}, {}
    for event in events:
        stage.clock.move_to(stage.clock.moment_of(event["EventTimestamp"]))
        details = event[f"{event['EventType']}Details"]
        result, error = (details.get(key, {}).get("Payload") for key in ("Result", "Error"))
        parts = _OPERATION_EVENT.fullmatch(event["EventType"])
        match parts and parts.groups():
            case None:
                pass
            case ("Wait", "Succeeded") | (_, "TimedOut"):
                service.fire_due()
            case "Callback", "Succeeded":
                service.succeed_callback(callbacks[event["Id"]], result)
            case "Callback", "Failed":
                service.fail_callback(callbacks[event["Id"]], error)
            case "ChainedInvoke", "Succeeded" | "Failed" as status:
                invokes.update({invoke.operation_id: invoke for invoke in service.take_invokes()})
                service.finish_invoke(invokes[event["Id"]], status=status.upper(), result=result, error=error)
            case kind, status:
                update = {key: event[key] for key in ("Id", "ParentId", "Name", "SubType") if key in event}
                update |= {"Type": kind.replace("dI", "d_I").upper(), "Action": _ACTIONS[status]}
                update |= {"Payload": result, "Error": error, **_options(event["EventType"], details, result)}
                token = service.checkpoint(arn, {"CheckpointToken": token, "Updates": [update]})["CheckpointToken"]
                callbacks[event["Id"]] = details.get("CallbackId")
    service.end_invocation(invocation, error={"ErrorType": "Runtime.ExitError"})
    if any(event["EventType"] == "ExecutionPaused" for event in events):
        service.pause(arn)
    return stage


def _options(event_type, details, result):
    match event_type, details:
        case _, {"RetryDetails": {"NextAttemptDelaySeconds": delay}}:
            return {"Action": "RETRY", "StepOptions": {"NextAttemptDelaySeconds": delay}}
        case "WaitStarted", _:
            return {"WaitOptions": {"WaitSeconds": details["Duration"]}}
        case "CallbackStarted", _:
            return {"CallbackOptions": {f"{key}Seconds": details.get(key) for key in ("Timeout", "HeartbeatTimeout")}}
        case "ChainedInvokeStarted", _:
            options = {key: details.get(key) for key in ("FunctionName", "TenantId")}
            return {"ChainedInvokeOptions": options, "Payload": details["Input"].get("Payload")}
        case "ContextSucceeded", _ if not result:  # history does not show the option itself
            return {"ContextOptions": {"ReplayChildren": True}}
    return {}
