"""Cancellation tokens and their sources."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from enum import StrEnum
from typing import Self

from .cpython import running_loop
from .durations import Duration, to_seconds
from .errors import OperationCanceledError

Listener = Callable[[str | None], object]


class TerminationReason(StrEnum):
    """Why an invocation ended. It is the `reason` of every token that was still unfired then."""

    WAIT_SCHEDULED = "wait scheduled"
    CALLBACK_PENDING = "callback pending"
    RETRY_SCHEDULED = "retry scheduled"
    INVOKE_PENDING = "invoke pending"
    CHECKPOINT_FAILED = "checkpoint failed"
    CHECKPOINT_TOKEN_WITHHELD = "checkpoint token withheld"
    HANDLER_FINISHED = "handler finished"
    DEADLINE = "deadline"
    WORKFLOW_FAULT = "workflow fault"


class Flag:
    """Fires once, and tells each listener once.

    It rests on atomic list and dict calls: a lock could be left held by an interrupted thread, or met by a signal
    handler.
    """

    __slots__ = ("_listeners", "fired")

    def __init__(self) -> None:
        self.fired: list[str | None] = []  # truthy once fired; of racing reasons, the first counts
        self._listeners: dict[Listener, bool] = {}

    @property
    def reason(self) -> str | None:
        return self.fired[0] if self.fired else None

    def fire(self, reason: str | None) -> None:
        if not self.fired:
            self.fired.append(reason)
            # Depth first, and without recursion, as a token can be handed down any number of levels.
            untold = [(self, listener) for listener in reversed(list(self._listeners))]
            while untold:
                flag, listener = untold.pop()
                if getattr(listener, "__func__", None) is not Flag.fire:
                    flag._tell(listener)
                elif flag._listeners.pop(listener, False) and not (linked := listener.__self__).fired:  # type: ignore[attr-defined]
                    linked.fired.append(flag.fired[0])
                    untold += [(linked, each) for each in reversed(list(linked._listeners))]

    def listen(self, listener: Listener) -> None:
        self._listeners[listener] = True
        if self.fired:
            self._tell(listener)

    def forget(self, listener: Listener) -> None:
        self._listeners.pop(listener, None)

    def _tell(self, listener: Listener) -> None:
        if self._listeners.pop(listener, False):
            listener(self.fired[0])


def _block(flag: Flag, seconds: float) -> None:
    woken = threading.Event()

    def wake(_: str | None) -> None:
        woken.set()

    flag.listen(wake)
    try:
        woken.wait(min(seconds, threading.TIMEOUT_MAX))
    finally:
        flag.forget(wake)


blocking_sleep: ContextVar[Callable[[Flag, float], None]] = ContextVar("blocking_sleep", default=_block)
"""How `token.sleep` waits. The local runner puts it on the virtual clock."""


class CancellationToken:
    """Tells work that it should stop. Every body gets one, and `ctx.token` is that of the context.

    It fires when the work is cancelled or the invocation ends. Workflow code sees a cancel at the same point on every
    replay. One made directly never fires, which suits unit tests of bodies.

    ```python
    def count_pages(step: StepContext, token: CancellationToken) -> int:
        pages = 0
        while pages < 100 and not token.is_cancelled:
            pages += 1
        return pages

    await ctx.step(count_pages)
    ```
    """

    __slots__ = ("_signal",)

    def __init__(self) -> None:
        self._signal = Flag()

    def _view(self) -> Flag:
        """The state that the caller may observe."""
        return self._signal

    @property
    def is_cancelled(self) -> bool:
        """Whether the token has fired. Workflow code sees that at the same point on every replay."""
        return bool(self._view().fired)

    @property
    def reason(self) -> str | None:
        """What the canceller said, or a `TerminationReason`."""
        return self._view().reason

    def raise_if_cancelled(self) -> None:
        """Raises `OperationCanceledError` if the token has fired, and else does nothing.

        A body that it ends stores no failure. In workflow code, it raises at the same point on every replay.

        ```python
        def export(step: StepContext, token: CancellationToken) -> None:
            for page in range(3):
                token.raise_if_cancelled()
                step.logger.info("Exporting page %d", page)

        await ctx.step(export)
        ```
        """
        if fired := self._view().fired:
            raise OperationCanceledError(fired[0])

    def register(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Calls `callback()` on the cancelling thread, or now if the token has fired. Gives the way to unregister.

        Use it in a body, to close what that body blocks on. In workflow code, each replay registers it again.

        ```python
        def download(step: StepContext, token: CancellationToken) -> None:
            unregister = token.register(lambda: step.logger.info("Closing the connection"))
            step.logger.info("Downloading")
            unregister()

        await ctx.step(download)
        ```
        """
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError("register() takes a plain function of no arguments. In async code, await token.wait().")
        flag, context = self._view(), copy_context()

        def call(_: str | None) -> None:
            try:
                context.run(callback)
            except Exception:  # it must not keep the token from reaching the other listeners
                logging.getLogger("durable_execution").exception("A callback registered on a token raised")

        flag.listen(call)
        return lambda: flag.forget(call)

    async def wait(self) -> None:
        """Returns once the token has fired. Workflow code hears of a cancel at the same point on every replay.

        ```python
        with CancellationTokenSource() as source:
            source.cancel_after(60)
            await source.token.wait()
        ```
        """
        flag = self._view()
        if flag.fired:
            return
        loop = asyncio.get_running_loop()
        fired = loop.create_future()

        def resolve() -> None:
            if not fired.done():
                fired.set_result(None)

        def wake(_: str | None) -> None:
            if running_loop() is loop:
                resolve()
            else:
                with contextlib.suppress(RuntimeError):  # the loop is closed, and the waiter with it
                    loop.call_soon_threadsafe(resolve)

        flag.listen(wake)
        try:
            await fired
        finally:
            flag.forget(wake)

    def sleep(self, seconds: Duration) -> None:
        """Blocks like `time.sleep`, but raises `OperationCanceledError` as soon as the token fires.

        It is for `def` bodies. It stores nothing for a replay, so use `ctx.wait()` in workflow code.

        ```python
        def let_it_cool(step: StepContext, token: CancellationToken) -> None:
            token.sleep(2)

        await ctx.step(let_it_cool)
        ```
        """
        blocking_sleep.get()(self._view(), to_seconds(seconds, "The duration of token.sleep()"))
        self.raise_if_cancelled()

    def __repr__(self) -> str:
        return f"<CancellationToken {f'cancelled: {self.reason!r}' if self.is_cancelled else 'not cancelled'}>"


class Trigger:
    """What stands behind a source. This one serves code outside workflows, where nothing is recorded."""

    def __init__(self, linked: Sequence[CancellationToken]) -> None:
        self.token = CancellationToken()
        self._linked = linked
        for token in linked:
            token._signal.listen(self.cancel)

    def cancel(self, reason: str | None) -> None:
        self.token._signal.fire(reason)
        self.close()

    def close(self) -> None:
        for token in self._linked:
            token._signal.forget(self.cancel)


make_trigger: ContextVar[Callable[[Sequence[CancellationToken]], Trigger]] = ContextVar("make_trigger", default=Trigger)
"""The runtime replaces this, so that a source made by workflow code replays."""


class CancellationTokenSource:
    """Owns a token, which fires when `cancel` is called or any linked token fires.

    Made in workflow code, it is durable: a cancel from a body, a thread or another context is recorded, so every
    replay sees it at the same point. As a context manager, it drops its timer on exit, and its links to tokens made
    outside workflow code.

    ```python
    with CancellationTokenSource(ctx.token) as source:
        source.cancel_after(30)
        receipt = await ctx.step(charge, "A-1", token=source.token)
    ```
    """

    def __init__(self, *linked_tokens: CancellationToken) -> None:
        for token in linked_tokens:
            require_token(token, "A linked token")
        self._trigger = make_trigger.get()(linked_tokens)
        self._stop_timer: Callable[[], None] = lambda: None

    @property
    def token(self) -> CancellationToken:
        """What to hand to the work that this source may cancel."""
        return self._trigger.token

    def cancel(self, reason: str | None = None) -> None:
        """Fires the token, which cancels what it was given to. Any thread may call it, and only the first call counts.

        If workflow code made the source, a replay repeats the cancel at the same point.

        ```python
        source = CancellationTokenSource()
        reminder = asyncio.create_task(ctx.wait(timedelta(days=7), token=source.token))
        await ctx.step(charge, "A-1")
        source.cancel("paid")
        with contextlib.suppress(OperationCanceledError):
            await reminder
        ```
        """
        if reason is not None and not isinstance(reason, str):
            raise TypeError(f"A cancellation reason is text, not {type(reason).__name__}. Pass str(reason).")
        self._trigger.cancel(reason)

    def cancel_after(self, duration: Duration) -> None:
        """Cancels once `duration` has passed, replacing any earlier deadline.

        In workflow code the timer is durable: it outlasts a suspension, and fires at the same point on every replay.

        ```python
        with CancellationTokenSource() as source:
            source.cancel_after(timedelta(hours=1))
            try:
                await ctx.wait(timedelta(days=1), token=source.token)
            except OperationCanceledError as cancelled:
                assert cancelled.reason == "timed out after 3600 s"
        ```
        """
        seconds = to_seconds(duration, "The duration of cancel_after()")
        self._stop_timer()
        reason = f"timed out after {seconds:g} s"
        loop = running_loop()
        timer: threading.Timer | asyncio.TimerHandle
        if loop is None:
            timer = threading.Timer(seconds, self.cancel, [reason])
            timer.daemon = True
            timer.start()
        else:
            timer = loop.call_later(seconds, self.cancel, reason)
        flag = self.token._view()

        def stop(_: str | None = None) -> None:
            flag.forget(stop)
            if loop is None or running_loop() is loop:
                timer.cancel()
            else:
                with contextlib.suppress(RuntimeError):  # the loop is closed, and the timer with it
                    loop.call_soon_threadsafe(timer.cancel)

        self._stop_timer = stop
        flag.listen(stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_timer()
        self._trigger.close()


def require_token(token: object, what: str) -> None:
    if not isinstance(token, CancellationToken):
        fix = " Pass its .token." if isinstance(token, CancellationTokenSource) else ""
        raise TypeError(f"{what} must be a CancellationToken, not {type(token).__name__}.{fix}")


def is_cancellation(error: BaseException) -> bool:
    """Whether `error` is a cancel error, or a group of nothing else."""
    seen: set[int] = set()
    parts = [error]
    for part in parts:  # not by recursion, as groups can nest to any depth
        if not isinstance(part, BaseExceptionGroup | OperationCanceledError | asyncio.CancelledError):
            return False
        if isinstance(part, BaseExceptionGroup) and id(part) not in seen:
            seen.add(id(part))
            parts += part.exceptions
    return True


def involves_cancellation(error: BaseException) -> bool:
    return any(isinstance(part, OperationCanceledError | asyncio.CancelledError) for part in unfold(error))


def unfold(error: BaseException) -> Iterator[BaseException]:
    """An error, its causes and its groups' members. Not `__context__`: that is how an unrelated error looks."""
    seen: set[int] = set()
    stack = [error]
    while stack:
        part = stack.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            if part.__cause__ is not None:
                stack.append(part.__cause__)
            if isinstance(part, BaseExceptionGroup):
                stack.extend(part.exceptions)
