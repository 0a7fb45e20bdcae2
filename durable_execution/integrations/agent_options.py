"""The options that mean the same in every agent adapter."""

from collections.abc import Iterable, Mapping
from typing import TypedDict, cast

from ..durations import Duration, to_seconds
from ..operations.arguments import check_serializer, retry_policy
from ..retry import RetryPolicy
from ..serialization import Serializer


class StepOptions(TypedDict, total=False):
    """Options of `ctx.step`, for an agent's model calls or tool calls."""

    retry: RetryPolicy
    timeout: Duration
    at_most_once: bool
    serializer: Serializer


def checked(options: object, what: str) -> StepOptions:
    """Checked early, since a mistake that came out in a tool's call would be shown to the model. None means unset."""
    known = ", ".join(StepOptions.__annotations__)
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise TypeError(f"{what} takes a dict with any of {known}, not {options!r}.")
    if unknown := options.keys() - StepOptions.__annotations__.keys():
        raise TypeError(f"{what} has {', '.join(sorted(map(repr, unknown)))}, but takes only {known}.")
    retry_policy(options.get("retry"))
    check_serializer(options.get("serializer"))
    if options.get("timeout") is not None:
        to_seconds(options["timeout"], f"The timeout in {what}")
    return cast(StepOptions, {name: value for name, value in options.items() if value is not None})


def with_retry(options: StepOptions, default: RetryPolicy) -> StepOptions:
    return {**options, "retry": retry_policy(options.get("retry", default))}


def tool_names(names: Iterable[str]) -> frozenset[str]:
    given = list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in given):
        raise TypeError("workflow_tools= must be a list of the tools' names.")
    return frozenset(given)
