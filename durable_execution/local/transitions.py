"""Which updates are legal, and what each does to its operation."""

from dataclasses import dataclass, replace

from durable_execution.local import names
from durable_execution.local.records import Event, Operation, Update
from durable_execution.local.refusals import invalid

NEW = "new"


@dataclass(frozen=True, slots=True)
class Rule:
    before: tuple[str, ...]
    after: str
    event: str
    carries: tuple[str, ...] = ()
    """Which of Payload and Error the update may hold."""
    needs: str | None = None
    """The option that it must hold."""


_ATTEMPTING = ("STARTED", "READY")

RULES = {
    ("STEP", "START"): Rule((NEW, "READY"), "STARTED", "StepStarted"),
    ("STEP", "SUCCEED"): Rule(_ATTEMPTING, "SUCCEEDED", "StepSucceeded", ("Payload",)),
    ("STEP", "FAIL"): Rule(_ATTEMPTING, "FAILED", "StepFailed", ("Error",)),
    ("STEP", "RETRY"): Rule(_ATTEMPTING, "PENDING", "StepSucceeded", ("Payload", "Error"), "NextAttemptDelaySeconds"),
    ("WAIT", "START"): Rule((NEW,), "STARTED", "WaitStarted", (), "WaitSeconds"),
    ("WAIT", "CANCEL"): Rule(("STARTED",), "CANCELLED", "WaitCancelled", ("Error",)),
    ("CALLBACK", "START"): Rule((NEW,), "STARTED", "CallbackStarted"),
    ("CHAINED_INVOKE", "START"): Rule((NEW,), "STARTED", "ChainedInvokeStarted", ("Payload",), "FunctionName"),
    ("CONTEXT", "START"): Rule((NEW,), "STARTED", "ContextStarted"),
    ("CONTEXT", "SUCCEED"): Rule(("STARTED",), "SUCCEEDED", "ContextSucceeded", ("Payload",)),
    ("CONTEXT", "FAIL"): Rule(("STARTED",), "FAILED", "ContextFailed", ("Error",)),
    ("EXECUTION", "SUCCEED"): Rule(("STARTED",), "SUCCEEDED", "ExecutionSucceeded", ("Payload",)),
    ("EXECUTION", "FAIL"): Rule(("STARTED",), "FAILED", "ExecutionFailed", ("Error",)),
}


def apply(update: Update, current: Operation | None, arn: str, now: int) -> Event:
    """The event that `update` causes, which holds the operation's next state. Changes nothing."""
    rule = RULES[update.type, update.action]
    if current is not None:
        _check_identity(update, current)
    status = NEW if current is None else current.status
    if status not in rule.before:
        raise invalid(
            f"Cannot {update.action} {update.type} {update.id}: it is {status}, and must be {' or '.join(rule.before)}."
        )
    if current is None:
        return Event(rule.event, now, _create(update, arn, now))

    ends_attempt = update.type == "STEP" and update.action != "START"
    retries = update.action == "RETRY"
    # A step's START thus drops the Payload or Error of the RETRY before it.
    operation = Operation(
        current.id,
        current.type,
        rule.after,
        current.parent_id,
        current.name,
        current.sub_type,
        current.started_at,
        current.options if update.type == "WAIT" else update.options,
        ended_at=None if retries or update.action == "START" else now,
        due_at=now + update.options["NextAttemptDelaySeconds"] * 1000 if retries else None,
        attempt=current.attempt + ends_attempt,
        result=update.payload,
        error=update.error,
    )
    return Event("StepFailed" if retries and update.error is not None else rule.event, now, operation)


def callback_deadline(callback: Operation) -> int | None:
    timeout: int = callback.options.get("TimeoutSeconds", 0)
    return callback.started_at + timeout * 1000 if timeout else None


def heard_from(callback: Operation, now: int) -> Operation:
    """The callback, due at its timeout or when its next heartbeat is overdue, whichever is first."""
    due_at = callback_deadline(callback)
    if interval := callback.options.get("HeartbeatTimeoutSeconds", 0):
        overdue = now + interval * 1000
        due_at = overdue if due_at is None else min(due_at, overdue)
    return replace(callback, due_at=due_at)


def _create(update: Update, arn: str, now: int) -> Operation:
    operation = Operation(
        update.id, update.type, "STARTED", update.parent_id, update.name, update.sub_type, now, update.options
    )
    match update.type:
        case "WAIT":
            return replace(operation, due_at=now + update.options["WaitSeconds"] * 1000)
        case "CALLBACK":
            return heard_from(replace(operation, callback_id=names.callback_id(arn, update.id)), now)
        case "CHAINED_INVOKE":
            return replace(operation, input=update.payload)
    return operation


def _check_identity(update: Update, current: Operation) -> None:
    sent = (update.type, update.sub_type, update.name, update.parent_id)
    stored = (current.type, current.sub_type, current.name, current.parent_id)
    if sent != stored:
        for member, new, old in zip(("Type", "SubType", "Name", "ParentId"), sent, stored, strict=True):
            if new != old:
                raise invalid(f"The {member} of operation {update.id} cannot change from {old!r} to {new!r}.")
