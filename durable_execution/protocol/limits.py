"""The service's limits. Where its sources disagree, the stricter figure. Sizes are UTF-8 bytes."""

from .. import durations

KB = 1024
MB = 1024 * KB

PAYLOAD_BYTES = 256 * KB
"""A step's, context's or callback's result."""
INVOKE_PAYLOAD_BYTES = MB
ERROR_BYTES = 32 * KB
"""An ErrorObject, as JSON."""
REPLY_BYTES = 6 * MB
"""What a handler returns to Lambda, and the input or result of an execution started synchronously."""
ASYNC_PAYLOAD_BYTES = MB
"""The input or result of an execution started asynchronously or by another one."""

BATCH_BYTES = 750 * KB
"""A checkpoint request. One larger update may be sent alone."""
BATCH_UPDATES = 200
PAGE_ITEMS = 1000

NAME_CHARACTERS = 256
DELAY_SECONDS = durations.DELAY_SECONDS
CALLBACK_TIMEOUT_SECONDS = 99_999_999

BULK_ITEMS = 1_000_000
"""The most items of one `map_steps`. It is not the service's limit: their outcomes must fit in memory."""
EXECUTION_OPERATIONS = 30_000
EXECUTION_BYTES = 100 * MB

_CALLS_A_SECOND = {
    "get_durable_execution": 30,
    "get_durable_execution_history": 15,
    "list_durable_executions_by_function": 15,
    "filter_log_events": 5,
}
"""For a whole account in one Region."""
_SHARE = 0.8
"""Leaves room for the console and for other processes."""


def seconds_between(method: str) -> float:
    """How far apart one process keeps the calls that boto3 names so."""
    return 1 / (_CALLS_A_SECOND[method] * _SHARE) if method in _CALLS_A_SECOND else 0


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
