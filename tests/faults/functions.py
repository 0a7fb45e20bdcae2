"""Every integration function that can run in this process, with its input and what is done to it from outside."""

import importlib
import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any
from unittest.mock import ANY

from pydantic_core import to_jsonable_python

from durable_execution.handler import DURABLE_MARK
from integration_functions import agent, fakes, order, workflows
from integration_functions.workflows import children, retries, steps
from tests.oracles.cases import ANSWER, CASES, TARGETS, Failure

NEED_SENDERS = ("chat", "others", "sharding", "subscription")
"""Their functions take messages or reach other executions, which this simulation does not play."""
MODULES = [
    importlib.import_module(f"{workflows.__name__}.{found.name}")
    for found in pkgutil.iter_modules(workflows.__path__)
    if found.name not in NEED_SENDERS
]
EXIT_THE_PROCESS = (children.crashed, retries.at_most_once, retries.at_most_once_retried)
INPUT_BY_TYPE = {
    object: {"a": [1]},
    str: "review",
    str | None: "review",
    int: 3,
    list[str]: ["Ada", "Bo"],
    list[int]: [1, 2, 3],
    dict[str, str]: {"name": "call", "payload": "hi", "tenantId": "acme", "data": "hi"},
    children.NamedValue: {"name": "child", "value": "x"},
    steps.User: {"name": "Ada", "tags": ["admin"]},
    order.Order: {"id": "A-1", "total": "19.90"},
}
INPUTS = {"conditions.already_met": 5, "conditions.initial_state": 7}
ANSWERS = {
    "callbacks.object_answer": '{"id": "1", "message": "hi", "timestamp": "2026-01-01T00:00:00+00:00"}',
    "callbacks.number_answer": "21",
    "submitters.json_answer": '{"status": "approved"}',
    "order.handler": '{"approved": true}',
}
FAILURES = {
    "CallbackTimeoutError": "callbacks.announced_with_timeout callbacks.expired_early submitters.timeout",
    "CallbackHeartbeatError": "callbacks.strict_heartbeat submitters.strict_heartbeat",
    "OutOfStockError": "children.failing hooks.failing",
    "TransientError": "retries.unlisted_error",
    "ValueError": "children.body_raises parallel.no_slots",
    "LookupError": "targets.failing",
}
"""How those end that are meant to fail, and that the emulator's cases leave out."""
UNANSWERED = ("timeout", "strict", "expired", "submitter_fails")
"""Parts of the names of those that are about an answer that never comes."""


@dataclass(frozen=True)
class Function:
    """A workflow whose outcome no fault may change."""

    name: str
    handler: Any
    payload: Any
    expected: Any
    action: str | None = "succeed"
    """What is done with each callback: succeed, fail or nothing. Or cancel, for the execution."""

    targets = TARGETS
    deterministic = True
    function_seconds = None

    def begin(self):
        fakes.gateway.ledger.clear()
        return self

    def acts(self, execution):
        return [(10, lambda: execution.cancel(ANSWER))] if self.action == "cancel" else []

    def answer(self):
        """Seconds until a callback is answered, whether it is rejected, and the text."""
        return (
            (2, self.action == "fail", ANSWERS.get(self.name, ANSWER)) if self.action in ("succeed", "fail") else None
        )

    def outcome(self, execution):
        if execution.status != "SUCCEEDED":
            return Failure(execution.error.type, execution.error.message)
        if self.handler is steps.replay_determinism:  # it returns the time
            return execution.result["first"] == execution.result["replay"]
        return to_jsonable_python(execution.result)

    def expects(self, outcome):
        if isinstance(outcome, Failure) != isinstance(self.expected, Failure):
            return False
        if isinstance(outcome, Failure):
            return outcome.type == self.expected.type and self.expected.message in outcome.message
        return outcome == self.expected

    def divergences(self):
        return ()


def _functions():
    failures = {name: Failure(kind, "") for kind, names in FAILURES.items() for name in names.split()}
    for module in (order, agent, *MODULES):
        for label, handler in vars(module).items():
            if not hasattr(handler, DURABLE_MARK) or handler in EXIT_THE_PROCESS:
                continue
            name = f"{module.__name__.rpartition('.')[2]}.{label}"
            if cases := [case for case in CASES.values() if case.handler is handler]:
                yield from (Function(name, handler, case.payload, case.outcome, case.answer) for case in cases)
                continue
            event = next(iter(inspect.signature(handler).parameters.values()))
            action = (
                None if any(part in label for part in UNANSWERED) else "fail" if "rejection" in label else "succeed"
            )
            yield Function(
                name, handler, INPUTS.get(name, INPUT_BY_TYPE[event.annotation]), failures.get(name, ANY), action
            )
    yield Function("order.handler, rejected", order.handler, INPUT_BY_TYPE[order.Order], ANY, "fail")
    yield Function("agent.handler, cancelled", agent.handler, "Oslo", Failure("ExecutionCanceled", ANSWER), "cancel")


FUNCTIONS = list(_functions())
