"""A test's handle on one local execution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from ..client.arguments import error_object
from ..client.errors import NOT_CANCELLABLE, NotCancellableError
from ..client.info import OPEN_STATUSES, open_callbacks
from ..client.state import unanswered
from ..durations import Duration, to_seconds
from ..protocol.kinds import describe
from ..protocol.records import CANCEL_REQUEST
from ..protocol.transport import ServiceError
from ..serialization import Codec
from .inspection import InspectedExecution
from .mocks import callback_outcome
from .world import WorkflowStuckError, World

_SETTLE_SECONDS = 0.05
"""Enough for a running step's START to be sent."""


class Execution(InspectedExecution):
    """Its properties read the service's present state. Virtual time passes only inside its coroutines."""

    def __init__(self, world: World, arn: str, result_codec: Codec, *, cancellable: bool) -> None:
        super().__init__(arn, result_codec)
        self._world = world
        self._service = world.service
        self._warnings = world.warnings
        self._cancellable = cancellable

    @property
    def status(self) -> str:
        with self._world.lock:
            return self._service.status(self.arn)

    @property
    def invocations(self) -> int:
        with self._world.lock:
            return self._service.invocation_count(self.arn)

    @property
    def history(self) -> list[dict[str, Any]]:
        with self._world.lock:
            return self._service.history(self.arn)

    async def wait(self) -> Self:
        """Runs the execution to its end. Raises `WorkflowStuckError` if only the test could move it on."""
        await self._run_until(self._ended)
        self._warnings.flush()
        return self

    async def advance(self, duration: Duration) -> Self:
        """Moves the clock on by `duration`, running all that falls due on the way."""
        seconds = to_seconds(duration, "The duration of advance()")
        await self._world.run_until(lambda: False, seconds=seconds, skips=True)
        return await self._settle()

    async def callback(self, name: str | None = None) -> OpenCallback:
        """Runs until a callback with this name, or any callback, is open. Of several with a name, gives the newest."""
        await self._run_until(lambda: self._ended() or bool(self._open_callbacks(name)))
        await self._settle()
        if self._ended() or not (callbacks := self._open_callbacks(name)):
            wanted = "a callback" if name is None else f"the callback {name!r}"
            raise WorkflowStuckError(self._no_callback(wanted))
        return callbacks[0]

    async def cancel(self, reason: str | None = None) -> bool:
        """Asks a `cancellable=True` workflow to stop and clean up. Returns False if it has ended or was asked before.

        A workflow that is busy learns of it at its next poll: follow with `wait()`.
        """
        if not self._cancellable and self.status in OPEN_STATUSES:
            raise NotCancellableError(NOT_CANCELLABLE)
        if reason is not None and not isinstance(reason, str):
            raise TypeError(f"A cancellation reason is text, not {type(reason).__name__}. Pass str(reason).")
        await self._run_until(lambda: self._ended() or self._cancel_request() is not None)
        self._warnings.flush()
        with self._world.lock:
            self._world.tick()
            self._service.fire_due()
            request = self._cancel_request()
            if request is None or request["Status"] != "STARTED" or self.status not in OPEN_STATUSES:
                return False
            try:
                self._service.succeed_callback(request["CallbackDetails"]["CallbackId"], reason)
            except ServiceError as refusal:
                raise ValueError(f"The service refused the reason. Send a shorter one. {refusal}") from None
        await self._settle()
        return True

    async def stop(self) -> Self:
        """StopDurableExecution: the execution ends at once, with no cleanup."""
        return await self._act(lambda: self._service.stop(self.arn))

    async def pause(self) -> Self:
        """PauseDurableExecution: nothing is invoked until `resume()`. A running invocation ends at its next call."""
        return await self._act(lambda: self._service.pause(self.arn))

    async def resume(self) -> Self:
        return await self._act(lambda: self._service.resume(self.arn))

    async def _act(self, action: Callable[[], object]) -> Self:
        with self._world.lock:
            self._world.tick()
            try:
                action()
            except ServiceError as refusal:
                raise ValueError(f"The service refused the call. {refusal}") from None
        return await self._settle()

    async def _settle(self) -> Self:
        """Runs until no function is running, or until they all need time to pass."""
        await self._world.run_until(lambda: not self._world.sandboxes, seconds=_SETTLE_SECONDS)
        self._warnings.flush()
        return self

    async def _run_until(self, done: Callable[[], bool]) -> None:
        try:
            await self._world.run_until(done, explain=self._explain)
        except WorkflowStuckError:
            self._warnings.flush()  # one of them may say why
            raise

    def _ended(self) -> bool:
        return self.status not in OPEN_STATUSES and not any(
            sandbox.arn == self.arn for sandbox in self._world.sandboxes
        )

    def _describe(self) -> dict[str, Any]:
        with self._world.lock:
            return self._service.describe(self.arn)

    def _now(self) -> float:
        return self._world.clock.epoch_seconds()

    def _wire_operations(self) -> list[dict[str, Any]]:
        with self._world.lock:
            return self._service.operations(self.arn)[1:]

    def _cancel_request(self) -> dict[str, Any] | None:
        return next((wire for wire in self._wire_operations() if wire.get("SubType") == CANCEL_REQUEST), None)

    def _open_callbacks(self, name: str | None) -> list[OpenCallback]:
        return [OpenCallback(self, each.id, each.name) for each in open_callbacks(self._wire_operations(), name)]

    def _unanswered(self) -> list[tuple[dict[str, Any], str | None]]:
        return unanswered(self._wire_operations())

    def _explain(self) -> str:
        if self._world.closed:
            return "The execution cannot go on, as its runner is closed."
        if self.status == "PAUSED":
            return "The execution cannot go on, as it is paused. Call `await execution.resume()`."
        waiting = self._unanswered()
        # The cancel request is always open, so it is worth naming only when nothing else is.
        others = [(wire, name) for wire, name in waiting if wire.get("SubType") != CANCEL_REQUEST]
        awaited = ", ".join(f"the {describe(wire.get('SubType'), name)}" for wire, name in others or waiting)
        return (
            f"The execution cannot go on by itself: it is {self.status} and waits for {awaited or 'nothing'}. Use "
            "`execution = await runner.start(...)`, and answer with `await (await execution.callback(name)).succeed()`."
        )


class OpenCallback:
    """Answers a callback as the outside world would. Each call runs the workflow until it waits again."""

    def __init__(self, execution: Execution, callback_id: str, name: str | None = None) -> None:
        self.id = callback_id
        self.name = name
        self._execution = execution
        self._service = execution._service

    async def succeed(self, answer: Any = None) -> None:
        """Text is sent as it is, None as an empty answer, and any other value as JSON."""
        text = callback_outcome(answer)
        await self._execution._act(lambda: self._service.succeed_callback(self.id, text))

    async def fail(self, message: str | None = None, *, error_type: str | None = None, data: str | None = None) -> None:
        error = error_object(message, error_type, data)
        await self._execution._act(lambda: self._service.fail_callback(self.id, error))

    async def heartbeat(self) -> None:
        await self._execution._act(lambda: self._service.heartbeat_callback(self.id))
