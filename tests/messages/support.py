import json
from dataclasses import dataclass

from durable_execution import durable_execution
from durable_execution.protocol.transport import ServiceError


@dataclass
class Add:
    amount: int


@dataclass
class Leave:
    pass


def counter(*, each=None, **options):
    """Adds up messages, replies with the sum, and hands over after `each` of them."""

    @durable_execution(**options)
    async def handler(total: int, ctx):
        inbox, taken = ctx.inbox(Add | Leave), 0
        while taken != each:
            ctx.publish(total)
            message = await inbox.receive()
            if isinstance(message.body, Leave):
                return total
            total, taken = total + message.body.amount, taken + 1
            message.reply(total)
        return ctx.continue_as_new(total)

    return handler


def subtypes(execution):
    return [operation.subtype for operation in execution.operations]


def notes(execution, subtype):
    return [json.loads(operation.payload) for operation in execution.operations if operation.subtype == subtype]


def log_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines() if line.startswith("{")]


def open_slots(execution):
    """As a sender in another language finds them."""
    slots = {}
    for event in execution.history:
        if event["EventType"] == "ExecutionStarted":
            slots = {}
        elif event.get("SubType") == "Inbox" and event["EventType"] == "CallbackStarted":
            slots[event["Id"]] = event["CallbackStartedDetails"]["CallbackId"]
        elif event.get("SubType") == "Inbox":
            del slots[event["Id"]]
    return list(slots.values())


class Calls:
    """Watches the calls to a runner's service, other than checkpoints. `before(method)` may raise or act."""

    def __init__(self, runner, before=None):
        self.made, self.before, self.denied = [], before, set()
        api = runner._platform.api

        def call(caller, method, parameters):
            self.made.append(method)
            if method in self.denied:
                raise ServiceError(403, "AccessDeniedException", f"Not authorized to perform {method}")
            if self.before is not None:
                self.before(method)
            return api(caller, method, parameters)

        runner._platform.api = call


def once_at(method, action):
    """For `Calls`: does `action` just before the first such call."""
    left = [action]
    return lambda called: left.pop()() if called == method and left else None
