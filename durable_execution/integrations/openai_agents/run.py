"""One `Runner.run` in a workflow, and the steps that it makes.

Keys are a stored format: `agents/RUN/WHAT/N`. RUN is a UUID that the workflow draws, and N counts the run's uses of
WHAT, which is `model`, `mcp`, `session`, `guardrail/NAME[/CALL_ID]`, `tool/CALL_ID` or `approval/CALL_ID`.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from agents import RunConfig, UserError

from ...cancellation import CancellationToken, is_cancellation
from ...context import DurableContext, current_context
from ...errors import NonDeterminismError, SerializationError
from ...operations.arguments import retry_policy
from ...operations.step import StepContext
from ...retry import RetryPolicy
from ..agent_options import StepOptions
from .tracing import step_trace

if TYPE_CHECKING:
    from agents import Agent

    from .options import Options

E = TypeVar("E", bound=BaseException)
Work = Callable[[], Awaitable[Any]]

RUN: ContextVar["Run | None"] = ContextVar("durable_agent_run", default=None)
_STEP: ContextVar[StepContext | None] = ContextVar("durable_agent_step", default=None)


class NotDurableError(UserError):
    """Something cannot be made durable, so it is not run."""


class Run:
    agent: "Agent[Any]"
    """The agent whose turn it is."""
    options: "Options"
    """That agent's."""

    def __init__(self, context: DurableContext, traced_as: RunConfig) -> None:
        self.context, self.traced_as = context, traced_as
        self.kernel = context._kernel
        self.id = context.uuid4().hex
        self.twins: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        """By the id of each agent that was met: that agent, so that the id stays its own, and its twin."""
        self.listings: dict[tuple[int, int], list[Any]] = {}
        self.stopped_by: BaseException | None = None
        """The library wraps errors, or tells the model of them. This one ends the run as itself all the same."""
        self._uses = Counter[str]()

    def key(self, what: str) -> str:
        if self.stopped_by is not None:
            raise self.stopped_by
        self._uses[what] += 1
        return f"agents/{self.id}/{what}/{self._uses[what]}"

    def stop(self, error: E) -> E:
        self.stopped_by = self.stopped_by or error
        return error

    async def step(self, name: str, what: str, work: Work, options: StepOptions, *subject: object) -> Any:
        """Runs `work` as a step. `subject` is what the call is about, so that a replay notices if that has changed."""
        key, chosen = self.key(what), options.copy()
        try:
            chosen["retry"] = _unless_unstorable(retry_policy(options.get("retry")))
            pending = self.context.step(_perform, _Job(self, work), *subject, name=name, key=key, **chosen)
        except (TypeError, ValueError) as bad_option:
            raise self.stop(bad_option) from None
        try:
            return await pending
        except Exception as error:
            if ends_the_run(error):
                self.stop(error)
            raise


class _Job:
    """Not plain data, so the step's digest of its arguments leaves it out."""

    def __init__(self, run: Run, work: Work) -> None:
        self.run, self.work = run, work


async def _perform(step: StepContext, token: CancellationToken, job: _Job, *subject: object) -> Any:
    _STEP.set(step)
    with step_trace(job.run.traced_as, job.run.id):
        return await job.work()


def _unless_unstorable(policy: RetryPolicy) -> RetryPolicy:
    return lambda error, attempt: None if isinstance(error, SerializationError) else policy(error, attempt)


def ends_the_run(error: Exception) -> bool:
    """Whether an error concerns the workflow, and so is nothing for a model to hear of."""
    if isinstance(error, ExceptionGroup):
        return any(map(ends_the_run, error.exceptions))
    return is_cancellation(error) or isinstance(error, NonDeterminismError | SerializationError | NotDurableError)


def active_run() -> Run | None:
    """None in a step and outside a workflow, where the adapter's wrappers only pass calls on."""
    if current_context() is None:
        return None
    if (run := RUN.get()) is None:
        raise NotDurableError(
            "A durable agent was not started by the adapter's runner. Use Runner.run(), and call any "
            "set_default_agent_runner() of your own before durable()."
        )
    return run


def current_step() -> StepContext | None:
    """The step in which an agent's tool or guardrail is running, for its idempotency key. None anywhere else."""
    return _STEP.get()
