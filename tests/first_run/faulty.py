"""The checks' function, behind a service that breaks the one assumption that each check is about."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from durable_execution.protocol.http import default_transport
from durable_execution.protocol.transport import ServiceError
from first_run import probe
from first_run.function import lambda_client, respond


def refusal(message="Refused"):
    return ServiceError(400, "InvalidParameterValueException", message)


def unchanged(value):
    return value


@dataclass
class Fault:
    """`seen` is what the finding must say."""

    seen: str
    refuses: Callable = lambda updates: False
    request: Callable = unchanged
    reply: Callable = unchanged
    error: Callable = unchanged
    operations: Callable = unchanged
    """Rewrites those of a later invocation's event."""
    history: Callable = unchanged


class FaultyTransport:
    def __init__(self, fault):
        self.fault = fault
        self.get_state = default_transport().get_state

    def checkpoint(self, arn, request):
        body = self.fault.request(json.loads(request))
        if self.fault.refuses(body["Updates"]):
            raise refusal()
        try:
            return self.fault.reply(default_transport().checkpoint(arn, json.dumps(body).encode()))
        except ServiceError as error:
            raise self.fault.error(error) from None


def refuse(**fields):
    return Fault("Refused", refuses=lambda updates: any(fields.items() <= update.items() for update in updates))


def refuse_over(size):
    return Fault("Refused", refuses=lambda updates: len(json.dumps(updates)) > size)


def change(target, /, **fields):
    return lambda operations: [
        {**wire, **fields} if target in (wire["Id"], wire["Type"]) else wire for wire in operations
    ]


def without(operation_id):
    return lambda operations: [wire for wire in operations if wire["Id"] != operation_id]


def in_reply(rewrite):
    return lambda reply: {
        **reply,
        "NewExecutionState": {"Operations": rewrite(reply["NewExecutionState"]["Operations"])},
    }


def shift(field, by):
    return lambda records: [{**wire, field: wire[field] + by} if field in wire else wire for wire in records]


FAULTS = {
    "timer-step": refuse(SubType="Timer"),
    "timer-wait": Fault("('Wait', 'SUCCEEDED')", operations=change("timer", SubType="Wait")),
    "resume-wait": refuse(SubType="Resume"),
    "cancel-step": Fault("did not report the operation 'nested'", operations=without("nested")),
    "order-step": Fault("(None, 'SUCCEEDED'", operations=change("top", SubType=None)),
    "arguments-step": refuse(SubType="Arguments"),
    "reading-step": refuse(SubType="Reading"),
    "cancel-request": Fault("The first operation in history: ('Step", history=lambda events: events[::-1]),
    "long-ids": Fault("Refused", refuses=lambda updates: any(len(update["Id"]) > 63 for update in updates)),
    "long-names": Fault("The name: 'short'", operations=change("named", Name="short")),
    "open-step": Fault("('FAILED', 0)", operations=change("open", Status="FAILED")),
    "context-over-open": refuse(Type="CONTEXT", Action="FAIL"),
    "execution-over-open": Fault("('FAILED'", operations=change("child", Status="FAILED")),
    "context-in-one-batch": refuse(Type="CONTEXT", Action="SUCCEED"),
    "replay-children": Fault("did not report the operation 'work'", operations=without("work")),
    "retry-payload": Fault("('READY', 1, '')", operations=change("poll", StepDetails={"Attempt": 1})),
    "batch-updates": Fault("Refused", refuses=lambda updates: len(updates) > 199),
    "batch-bytes": refuse_over(740 * 1024),
    "payload-bytes": Fault("The step's result", operations=change("step", StepDetails={"Result": "cut"})),
    "error-bytes": refuse_over(32_000),
    "invoke-bytes": refuse_over(1_000_000),
    "oversized-result": Fault(
        "The caller got 4 bytes",
        request=lambda body: {**body, "Updates": [{**update, "Payload": "null"} for update in body["Updates"]]},
    ),
    "timestamps-advance": Fault("ms before the one stored ahead", reply=in_reply(change("step-7", EndTimestamp=1.0))),
    "timestamps-agree": Fault("The times in the next invocation", operations=shift("EndTimestamp", 1)),
    "history-times": Fault("History's times", history=shift("EventTimestamp", timedelta(milliseconds=1))),
    "start-time": Fault("in the second invocation", operations=shift("StartTimestamp", 1)),
    "heartbeat-end": Fault("ended 999 ms after", operations=shift("StartTimestamp", 1)),
    "own-updates": Fault("Left out of the reply: ['child']", reply=in_reply(without("child"))),
    "client-token": Fault(
        "Invalid checkpoint token",
        request=lambda body: {key: value for key, value in body.items() if key != "ClientToken"},
    ),
    "stale-token": Fault("Token expired", error=lambda error: refusal("Token expired")),
    "empty-poll": Fault("Refused", refuses=lambda updates: not updates),
    "refused-cancel": Fault("would not pass over", error=lambda error: refusal("Invalid checkpoint token")),
    "unseen-answer": Fault("was not invoked until", operations=change("backstop", Status="SUCCEEDED")),
    "crash": Fault("('STARTED', 1)", operations=change("cut-short", StepDetails={"Attempt": 1})),
    "stop": Fault("Execution stopped", error=lambda error: refusal("Execution stopped")),
    "pause": Fault("was not stored", request=lambda body: {**body, "Updates": without("step-0")(body["Updates"])}),
}


def handler(event, _context):
    connect = partial(probe.Probe, event, client=lambda_client)
    honest = connect(default_transport())
    fault = FAULTS[honest.input["check"]]
    if not honest.first:
        state = event["InitialExecutionState"]
        state["Operations"] = fault.operations(state["Operations"])
    misled = connect(FaultyTransport(fault))
    misled.history = lambda until: fault.history(honest.history(until))
    return respond(misled)
