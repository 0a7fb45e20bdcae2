"""What runs on the emulator, and how each execution must end."""

from dataclasses import dataclass
from typing import Any
from unittest.mock import ANY

from integration_functions.workflows import (
    callbacks,
    cancellation,
    children,
    conditions,
    invokes,
    maps,
    parallel,
    retries,
    steps,
    submitters,
    targets,
    waits,
)
from tests.oracles import workflows


@dataclass(frozen=True)
class Failure:
    type: str
    message: str


@dataclass(frozen=True)
class Case:
    handler: Any
    outcome: Any
    payload: Any = None
    answer: str | None = None
    """What to do with the first callback once the execution has suspended: succeed, fail or cancel."""
    meddler: Any = None
    varies: bool = False
    """Whether its history depends on chance, on the machine's speed or on how it was started."""


TARGETS = {"echo": targets.echo, "failing": targets.failing}
VARIABLES = {"ECHO_FUNCTION": "echo:live", "TENANT_FUNCTION": "echo:live", "FAILING_FUNCTION": "failing:live"}
ANSWER = "as you like"

# The longest come first, as the emulator runs only a few invocations at a time.
CASES = {
    "at_most_once_interrupted": Case(workflows.at_most_once, "interrupted", meddler=workflows.supersede_after_start),
    "callback_timeout": Case(callbacks.timeout, Failure("CallbackTimeoutError", ""), "review"),
    "termination": Case(cancellation.termination, 1, varies=True),
    "caller_token": Case(cancellation.caller_token, "list price (timed out after 1 s)", varies=True),
    "durable_timeout": Case(cancellation.durable_timeout, "no answer", varies=True),
    "stray_cancel_error": Case(cancellation.stray_cancel_error, "failed, not cancelled"),
    "race_losers": Case(cancellation.race_losers, {"far": "CANCELLED", "near": "SUCCEEDED"}),
    "outside_cancel": Case(cancellation.outside_cancel, Failure("ExecutionCanceled", ANSWER), answer="cancel"),
    "timers": Case(workflows.timers, "slept", varies=True),
    "late_completion": Case(workflows.late_completion, ["first", "timer"], meddler=workflows.late_news),
    "cancelled_by_a_body": Case(workflows.cancelled_by_a_body, [True, "vetoed"]),
    "abandoned_wait": Case(workflows.abandoned_wait, ["CANCELLED", "SUCCEEDED"]),
    "flat_early": Case(workflows.flat_early, ["CANCELLED", "SUCCEEDED", "SKIPPED"]),
    "awkward_values": Case(workflows.awkward_values, "sent", varies=True),
    "retries_exhausted": Case(retries.exhausted, Failure("TransientError", "Attempt 4 failed")),
    "retry": Case(retries.second_attempt, "Operation succeeded"),
    "condition": Case(conditions.exponential, 3, 3),
    "conditions_in_sequence": Case(conditions.in_sequence, 4),
    "condition_not_met": Case(conditions.out_of_attempts, Failure("ConditionNotMetError", ""), 0),
    "condition_raises": Case(conditions.check_raises, Failure("ConnectionError", "The status service is down")),
    "wait": Case(waits.basic, None),
    "step_wait_step": Case(steps.step_wait_step, "Hello, Ada!_again", "Ada"),
    "many_steps": Case(steps.many, 210, 20),
    "failing_step": Case(steps.failing, Failure("OutOfStockError", "Nothing is left")),
    "replayed_error": Case(steps.replayed_error, "caught: Nothing is left"),
    "replay_logging": Case(steps.replay_logging, "logged"),
    "replay_determinism": Case(steps.replay_determinism, ANY, varies=True),
    "nested_child": Case(children.nested, "x", "x"),
    "failing_child": Case(children.retries_exhausted, Failure("TransientError", "Attempt 2 failed")),
    "skipped_child": Case(children.skipped_on_replay, "entered", "entered"),
    "large_child": Case(children.large_result, 300_000, "entered"),
    "at_most_once": Case(workflows.at_most_once, "charged"),
    "callback_success": Case(callbacks.basic, ANSWER, answer="succeed"),
    "callback_failure": Case(callbacks.basic, Failure("CallbackRejectedError", ANSWER), answer="fail"),
    "submitter": Case(submitters.basic, ANSWER, answer="succeed"),
    "submitter_fails": Case(submitters.submitter_fails, Failure("CallbackSubmitterError", "queue is down"), "review"),
    "invoke_replayed": Case(invokes.result_replayed, {"a": [1]}, {"a": [1]}),
    "invoke_failure": Case(invokes.failure, Failure("InvokeError", "no such order")),
    "invoke_failure_replayed": Case(invokes.failure_replayed, "LookupError: no such order"),
    "invoke_tenant": Case(invokes.for_tenant, "hi", {"tenantId": "acme", "payload": "hi"}),
    "map": Case(maps.basic, ["Hello, Ada!", "Hello, Bo!"], ["Ada", "Bo"]),
    "map_of_nothing": Case(maps.basic, [], []),
    "map_wait_inside": Case(maps.wait_inside, ["r0", "r1"]),
    "map_failure": Case(maps.rethrow, Failure("ValueError", "The item is bad.")),
    "map_large": Case(maps.large, {"successCount": 4, "totalCount": 4}),
    "parallel_failure": Case(parallel.rethrow, Failure("RuntimeError", "The branch broke.")),
    "parallel_nested": Case(parallel.nested, [["i1", "i2"]]),
    "parallel_wait_inside": Case(parallel.wait_inside, ["b0", "b1"]),
    "large_result": Case(workflows.large_result, '"' * 1_600_000, varies=True),
}

CONTROL = {"illegal_update": Case(workflows.cancel_a_step, None)}
"""Goes wrong on purpose, to show that a refusal would be seen."""
