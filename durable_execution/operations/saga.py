"""A saga: steps that undo a block's work if it fails or is cancelled."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self, TypeVarTuple

from ..cancellation import CancellationToken, is_cancellation, unfold
from ..durations import Duration
from ..retry import RetryPolicy
from ..runtime import Kernel, Scope, Shield
from .outcomes import NoResult, recorded
from .step import StepContext, plan_step

Args = TypeVarTuple("Args")


class Saga:
    """Made by `ctx.saga()`. Leaving the block normally, or suspending inside it, undoes nothing."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._undo_steps: list[tuple[Callable[[Scope], Coroutine[Any, Any, Any]], str | None]] = []
        self._scope: Scope | None = None
        self._open = False

    def on_failure(
        self,
        body: Callable[[StepContext, CancellationToken, *Args], object],
        /,
        *args: *Args,
        name: str | None = None,
        key: str | None = None,
        retry: RetryPolicy | None = None,
        timeout: Duration | None = None,
        at_most_once: bool = False,
    ) -> None:
        """Adds a step that no cancellation stops. The last one added runs first.

        Add it before the work that it undoes, as a step that is cancelled or fails may have had its effect.
        For an undo step that never runs twice, pass `at_most_once=True` together with `retry=Retry.NEVER`.
        """
        call = "saga.on_failure()"
        scope = self._kernel.scope(call)
        if not self._open or self._scope is None:
            raise RuntimeError("saga.on_failure() must be called inside its `async with ctx.saga() as saga` block.")
        if scope.context is not self._scope.context:
            raise RuntimeError(
                "saga.on_failure() was called in a child context, which a replay may skip, and the undo step with it. "
                "Add it before starting that context, or give the context a saga of its own."
            )
        undo_step = plan_step(
            self._kernel,
            call,
            body,
            args,
            name=name,
            key=key,
            retry=retry,
            timeout=timeout,
            at_most_once=at_most_once,
            serializer=NoResult(),
            undoes=True,
        )
        if key is not None:
            scope.take_key(key)  # now, as a clash that showed only after a failure would cost the undoing
        self._undo_steps.append((undo_step, key))

    async def __aenter__(self) -> Self:
        if self._scope is not None:
            raise RuntimeError("A saga can be entered once. Call ctx.saga() again.")
        self._scope = scope = self._kernel.scope("ctx.saga()")
        self._block, self._outer_blocks = scope.new_block(), scope.blocks
        scope.blocks = (*scope.blocks, self._block)
        self._kernel.open_cleanups += 1
        self._open = True
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        assert self._scope is not None
        kernel = self._kernel
        self._scope.blocks = self._outer_blocks
        try:
            if error is not None and self._calls_for_undoing(error):
                async with Shield(kernel):
                    await self._compensate(error)
        finally:
            self._open = False
            kernel.open_cleanups -= 1

    def _calls_for_undoing(self, error: BaseException) -> bool:
        if not self._kernel.is_running:
            return False
        # Closing a generator abandons the block, but is no reason to end the invocation.
        return isinstance(error, GeneratorExit) or not self._kernel.termination.is_fatal(error)

    async def _compensate(self, error: BaseException) -> None:
        left_running = list(self._block.tasks)
        # In a task of its own, so that a second task.cancel() cannot leave the undoing half done.
        undoing = self._kernel.scope("A saga").for_task("saga").start_task(self._undo())
        cancellation = None
        while not undoing.done():
            try:
                await asyncio.wait([undoing])
            except asyncio.CancelledError as again:
                if not self._kernel.is_running:
                    raise
                cancellation = again
        undo_failures = undoing.result()
        if failures := [*_failures_of(left_running, besides=error), *undo_failures]:
            # A group that held a CancelledError would pass `except Exception` by.
            members = [error, *failures] if isinstance(error, Exception) else failures
            raise recorded(self._kernel, ExceptionGroup("The saga failed, and so did its cleanup", members))
        if cancellation is not None:
            raise cancellation from error

    async def _undo(self) -> list[Exception]:
        # What the block left running stops first: an undo step must not overlap the step that it undoes.
        stopped = asyncio.get_running_loop().create_future()
        self._block.stop(lambda: None if stopped.done() else stopped.set_result(None))
        await stopped
        self._open = False
        failures = []
        for undo_step, key in reversed(self._undo_steps):
            scope = self._kernel.scope("An undo step")
            if key is not None:
                scope.give_back_key(key)
            try:
                await undo_step(scope)
            except Exception as failure:
                # The task that this is raised in may be one that nothing awaits any more.
                if id(failure) not in self._kernel.recorded_failures:  # else its last attempt has logged it
                    logger = self._kernel.log.logger(is_muted=self._kernel.is_muted)
                    logger.error("An undo step failed.", exc_info=failure)
                failures.append(failure)
        return failures


def _failures_of(tasks: Iterable[asyncio.Task[Any]], *, besides: BaseException) -> list[Exception]:
    """What the tasks raised as they stopped. `gather` drops every error after its first, even a failed cleanup."""
    known = {id(part) for part in unfold(besides)}
    failures = []
    for task in tasks:  # a task comes before those that it started, and may pass their errors on
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Exception) and not is_cancellation(error) and id(error) not in known:
            known.update(map(id, unfold(error)))
            failures.append(error)
    return failures
