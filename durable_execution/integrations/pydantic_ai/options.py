"""The options of an agent's steps, and which of their errors are retried."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

from pydantic_ai.durable_exec import is_non_retryable, model_error_retry_after
from pydantic_ai.exceptions import FallbackExceptionGroup, UserError
from pydantic_ai.tools import ToolDefinition

from ...durations import Duration, to_seconds
from ...errors import SerializationError
from ...operations.arguments import check_serializer, retry_policy
from ...protocol.limits import DELAY_SECONDS
from ...retry import HttpRetry, RetryPolicy
from ...serialization import Serializer

METADATA_KEY = "durable_execution"
_DEFAULT_RETRY = HttpRetry()


class StepOptions(TypedDict, total=False):
    retry: RetryPolicy | None
    timeout: Duration | None
    at_most_once: bool
    serializer: Serializer | None


def checked(options: object, what: str) -> StepOptions:
    known = ", ".join(StepOptions.__annotations__)
    if not isinstance(options, Mapping):
        raise TypeError(f"{what} takes a dict with any of {known}, not {options!r}.")
    if unknown := options.keys() - StepOptions.__annotations__.keys():
        raise TypeError(f"{what} has {', '.join(sorted(map(repr, unknown)))}, but takes only {known}.")
    retry_policy(options.get("retry"))
    check_serializer(options.get("serializer"))
    if options.get("timeout") is not None:
        to_seconds(options["timeout"], f"The timeout in {what}")
    return cast(StepOptions, dict(options))


def of_tool(tool: ToolDefinition) -> StepOptions:
    if (options := (tool.metadata or {}).get(METADATA_KEY)) is None:
        return {}
    if options is False or tool.durable is False:
        raise UserError(
            f"The tool {tool.name!r} is either a step, with options in metadata[{METADATA_KEY!r}], "
            "or workflow code, with durable=False and no such metadata."
        )
    try:
        return checked(options, f"metadata[{METADATA_KEY!r}] of the tool {tool.name!r}")
    except (TypeError, ValueError) as error:
        raise UserError(str(error)) from None


def for_step(options: StepOptions) -> dict[str, Any]:
    policy = options.get("retry") or _DEFAULT_RETRY

    def retry(error: Exception, attempt: int) -> Duration | None:
        if isinstance(error, SerializationError) or is_non_retryable(error):
            return None
        if not isinstance(policy, HttpRetry):
            return policy(error, attempt)
        if isinstance(error, FallbackExceptionGroup):  # it has no status, and one model that answers is enough
            delays = [delay for each in error.exceptions if (delay := retry(each, attempt)) is not None]
            return min(cast(list[float], delays), default=None)
        if (seconds := policy(error, attempt)) is None:
            return None
        # Some providers ask for a delay in the body, where HttpRetry does not look.
        return max(seconds, model_error_retry_after(error, maximum=DELAY_SECONDS) or 0)

    return {**options, "retry": retry}
