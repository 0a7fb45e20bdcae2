"""What the caller of `map_steps` asked for, checked."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...batch import Completion, CompletionRule, require_count
from ...durations import Duration, to_seconds
from ...protocol.limits import BULK_ITEMS
from ...retry import RetryPolicy
from ...runtime import Body
from ..arguments import check_body, check_completion, is_async, listed, retry_policy


class Plan(NamedTuple):
    items: Sequence[Any]
    body: Body
    max_concurrency: int | None
    rate: float | None
    retry: RetryPolicy
    completion: Completion | CompletionRule | None
    save_every: float
    keep_results: bool


def make_plan(
    items: Iterable[Any],
    function: Any,
    *,
    max_concurrency: int | None,
    rate: float | None,
    retry: RetryPolicy | None,
    timeout: Duration | None,
    interrupt: bool | None,
    completion: Completion | CompletionRule | None,
    save_every: Duration,
    keep_results: bool,
) -> Plan:
    call = "ctx.map_steps()"
    check_body(function, ("step", "token", "item"), 0, call)
    require_count(max_concurrency, "max_concurrency", 1)
    if rate is not None and (isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 < rate < math.inf):
        raise ValueError(f"rate= takes the attempts to start each second, such as 50 or 1 / 60, not {rate!r}.")
    if not (interval := to_seconds(save_every, "save_every=")):
        raise ValueError("save_every= must be more than zero. To store each outcome at once, use ctx.map().")
    if not isinstance(keep_results, bool):
        raise TypeError(f"keep_results= takes True or False, not {keep_results!r}.")
    seconds = None if timeout is None else to_seconds(timeout, "timeout=")
    body, policy = Body(function, (), not is_async(function), seconds, interrupt), retry_policy(retry)
    found = listed(items, call, most=BULK_ITEMS)
    check_completion(completion, len(found))
    return Plan(found, body, max_concurrency, rate, policy, completion, interval, keep_results)
