"""What the tracing integrations say about an execution, whichever library carries it."""

from ..cancellation import TerminationReason
from ..plugins import AttemptInfo, InvocationEnd, InvocationInfo, InvocationStatus, OperationInfo

Attributes = dict[str, str | int | bool]


def operation_label(info: OperationInfo) -> str:
    return info.name or info.subtype or info.type


def fault_of(end: InvocationEnd) -> BaseException | None:
    """An invocation also raises just to be invoked again, such as before its deadline. That is no fault."""
    faults = TerminationReason.CHECKPOINT_FAILED, TerminationReason.WORKFLOW_FAULT
    return None if end.status is InvocationStatus.RETRY and end.reason not in faults else end.error


def invocation_attributes(info: InvocationInfo) -> Attributes:
    return known(execution_arn=info.execution_arn, request_id=info.request_id, is_first=info.is_first)


def ending_attributes(end: InvocationEnd) -> Attributes:
    status = "CANCELLED" if end.cancelled else end.status.value
    return known(status=status, termination_reason=end.reason.value, cancel_reason=end.cancel_reason)


def operation_attributes(info: OperationInfo) -> Attributes:
    return _identity(info) | known(
        status="CANCELLED" if info.cancelled else info.status,
        attempts=info.attempts or None,
        cancel_reason=info.cancel_reason,
        cancellation_ignored=info.cancellation_ignored or None,
    )


def attempt_attributes(info: AttemptInfo) -> Attributes:
    return _identity(info.operation) | known(
        attempt=info.attempt,
        item=info.item,
        status=info.outcome,
        cancel_reason=info.cancel_reason,
        cancellation_ignored=info.cancellation_ignored or None,
        abandoned=info.abandoned or None,
    )


def _identity(info: OperationInfo) -> Attributes:
    return known(
        execution_arn=info.invocation.execution_arn,
        operation_id=info.id,
        operation_name=info.name,
        operation_type=info.type,
        operation_subtype=info.subtype,
        parent_id=info.parent_id,
    )


def known(**values: str | int | bool | None) -> Attributes:
    return {key: value if isinstance(value, int) else str(value) for key, value in values.items() if value is not None}
