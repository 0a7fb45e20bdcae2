"""The keyword options of `DurableContext`'s calls, as their overloads show them to type checkers."""

from typing import Any, Literal, TypedDict

from ..batch import Completion, CompletionRule
from ..cancellation import CancellationToken
from ..durations import Duration
from ..retry import RetryPolicy
from ..serialization import Serializer


class _Common(TypedDict, total=False):
    name: str | None
    key: str | None
    token: CancellationToken | None


class _Stored(_Common, total=False):
    result_type: Any
    serializer: Serializer | None


class StepOptions(_Stored, total=False):
    retry: RetryPolicy | None
    timeout: Duration | None
    at_most_once: bool
    interrupt: bool | None


class ChildOptions(_Stored, total=False):
    retry: RetryPolicy | None


class CallbackOptions(_Common, total=False):
    timeout: Duration | None
    heartbeat_timeout: Duration | None


class SubmitterOptions(CallbackOptions, total=False):
    retry: RetryPolicy | None


class InvokeOptions(_Common, total=False):
    tenant_id: str | None
    payload_serializer: Serializer | None
    serializer: Serializer | None
    retry: RetryPolicy | None
    on_cancel: Literal["abandon", "cancel", "stop"]


class BatchOptions(_Stored, total=False):
    item_serializer: Serializer | None
    max_concurrency: int | None
    completion: Completion | CompletionRule | None
    flat: bool


class BulkOptions(_Stored, total=False):
    max_concurrency: int | None
    rate: float | None
    retry: RetryPolicy | None
    timeout: Duration | None
    interrupt: bool | None
    completion: Completion | CompletionRule | None
    save_every: Duration
    keep_results: bool
