"""The options of an agent's steps, and which of their errors are retried."""

from typing import Any, cast

from pydantic_ai.durable_exec import is_non_retryable, model_error_retry_after
from pydantic_ai.exceptions import FallbackExceptionGroup, UserError
from pydantic_ai.tools import ToolDefinition

from ...durations import Duration
from ...errors import SerializationError
from ...protocol.limits import DELAY_SECONDS
from ...retry import HttpRetry
from ..agent_options import StepOptions, checked

METADATA_KEY = "durable_execution"
_DEFAULT_RETRY = HttpRetry()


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
