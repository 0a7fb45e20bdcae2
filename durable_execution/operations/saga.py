"""A saga: steps that undo a block's work if it fails or is cancelled."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self, TypeVarTuple

from ..cancellation import CancellationToken, is_cancellation, unfold
from ..durations import Duration
from ..protocol.fingerprints import fingerprint
from ..retry import RetryPolicy
from ..runtime import Call, Kernel, Scope, Shield
from .arguments import check_body, check_common, name_for
from .child import ChildContext, ContextBody
from .outcomes import NO_RESULT, NoResult, recorded
from .retrying import check_retry, with_retries
from .step import StepContext, plan_step

Args = TypeVarTuple("Args")
_Undo = Callable[[Scope], Coroutine[Any, Any, Any]]


class Saga:
    """A block that undoes its work if it fails or is cancelled. `ctx.saga()` gives one.

    Leaving the block normally, or suspending inside it, undoes nothing. A replay repeats no undo step that has
    finished. Once all is undone, the block's own error is raised. If an undo step fails too, the others still run, and
    an `ExceptionGroup` is raised.

    ```python
    try:
        async with ctx.saga() as saga:
            saga.on_failure(refund, "A-1")
            await ctx.step(charge, "A-1")
            raise LookupError("Out of stock")
    except LookupError:
        await ctx.step(notify, "You have been refunded")
    ```
    """

    def __init__(self, kernel: Kernel, with_context: Callable[[Any, tuple[Any, ...]], ContextBody]) -> None:
        self._kernel, self._with_context = kernel, with_context
        self._undo_steps: list[tuple[_Undo, str | None]] = []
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
        """Adds the undo step `body(step, token, *args)`, which no cancel stops. The last one added runs first.

        Add it before the work that it undoes, as a step that is cancelled or fails may have had its effect. Its result
        is dropped, and a replay does not repeat it once it has finished. For an undo step that never runs twice, even
        after a crash, pass `at_most_once=True` together with `retry=Retry.NEVER`.

        ```python
        async with ctx.saga() as saga:
            saga.on_failure(refund, "A-1", retry=Retry(attempts=10))
            await ctx.step(charge, "A-1")
        ```
        """
        call = "saga.on_failure()"
        scope = self._scope_for(call)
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
        self._add(scope, undo_step, key)

    def on_failure_in_child_context(
        self,
        body: Callable[[Any, CancellationToken, *Args], object],
        /,
        *args: *Args,
        name: str | None = None,
        key: str | None = None,
        retry: RetryPolicy | None = None,
    ) -> None:
        """As `on_failure`, but the undo is the workflow code `body(ctx, token, *args)`, so it can invoke or wait.

        It runs in a child context that no cancel stops, and that a replay skips once it has finished. By default it is
        not retried.

        ```python
        async def refund_tomorrow(ctx: DurableContext, token: CancellationToken, order_id: str) -> None:
            await ctx.wait(timedelta(days=1))
            await ctx.step(refund, order_id)

        async with ctx.saga() as saga:
            saga.on_failure_in_child_context(refund_tomorrow, "A-1")
            await ctx.step(charge, "A-1")
        ```
        """
        call = "saga.on_failure_in_child_context()"
        scope = self._scope_for(call)
        check_body(body, ("ctx", "token"), len(args), call)
        check_common(name, None, key)
        check_retry(retry)
        label, given = name_for(name, body), fingerprint(body, args)

        def attempt(request: Call) -> Callable[[], Coroutine[Any, Any, Any]]:
            return ChildContext(request, "RunInChildContext", self._with_context(body, args), NO_RESULT).result

        self._add(
            scope, lambda at: with_retries(Call(self._kernel, at, label, None, key, given, args), attempt, retry), key
        )

    def _scope_for(self, call: str) -> Scope:
        scope = self._kernel.scope(call)
        if not self._open or self._scope is None:
            raise RuntimeError(f"{call} must be called inside its `async with ctx.saga() as saga` block.")
        if scope.context is not self._scope.context:
            raise RuntimeError(
                f"{call} was called in a child context, which a replay may skip, and the undo step with it. "
                "Add it before starting that context, or give the context a saga of its own."
            )
        return scope

    def _add(self, scope: Scope, undo: _Undo, key: str | None) -> None:
        if key is not None:
            scope.take_key(key)  # now, as a clash that showed only after a failure would cost the undoing
        self._undo_steps.append((undo, key))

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
        undo_failures, cancellation = await Shield(self._kernel).see_through(self._undo(), "saga")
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
