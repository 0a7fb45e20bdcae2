"""A test's handle on one local execution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

from ..chains import answers, sending
from ..chains.cancelling import NOT_CANCELLABLE
from ..chains.memory import Memory
from ..chains.reader import OPEN_STATUSES, Reader
from ..client.arguments import error_object, message
from ..client.errors import NotCancellableError
from ..client.info import open_callbacks
from ..client.pacing import seconds_or_forever
from ..client.state import unanswered
from ..durations import Duration, to_seconds
from ..errors import NoReplyError
from ..protocol.kinds import SEAL_ERROR, SLOT, describe
from ..protocol.port import Port
from ..protocol.records import CANCEL_REQUEST
from ..protocol.transport import ServiceError
from ..serialization import UNDECLARED, Codec, external_codec
from .inspection import InspectedExecution
from .mocks import callback_outcome
from .world import WorkflowStuckError, World

T = TypeVar("T")

_SEND_SECONDS = 30
_SETTLE_SECONDS = 0.05
"""Enough for a running step's START to be sent."""


class Execution(InspectedExecution):
    """A test's handle on an execution and its successors. `LocalRunner.run` and `LocalRunner.start` give one.

    Its properties read the service's present state. Virtual time passes only inside its coroutines.

    ```python
    execution = await LocalRunner(shipping).run("A-1")
    assert (execution.status, execution.result, execution.error) == ("SUCCEEDED", "label-A-1", None)
    ```
    """

    _has_virtual_clock = True

    def __init__(
        self, world: World, arn: str, result_codec: Codec, port: Port, is_cancellable: Callable[[str], bool]
    ) -> None:
        super().__init__(arn, result_codec)
        self._world = world
        self._service = world.service
        self._warnings = world.warnings
        self._port, self._memory = port, Memory(None)
        self._is_cancellable = is_cancellable
        self._chain = [arn]
        self._messages = itertools.count(1)

    @property
    def chain(self) -> list[str]:
        """The ARNs of this execution and of those that it has continued as."""
        self._last()
        return list(self._chain)

    def _last(self) -> str:
        with self._world.lock:
            while (successor := self._world.successors.get(self._chain[-1])) is not None:
                self._chain.append(successor)
            return self._chain[-1]

    @property
    def status(self) -> str:
        """RUNNING (also while suspended), PAUSING, PAUSED, SUCCEEDED, FAILED, TIMED_OUT or STOPPED."""
        with self._world.lock:
            return self._service.status(self._last())

    @property
    def invocations(self) -> int:
        """How many times the function has been invoked. Each time after an execution's first is a replay."""
        with self._world.lock:
            return sum(map(self._service.invocation_count, self.chain))

    @property
    def history(self) -> list[dict[str, Any]]:
        """The events of each execution in turn, as GetDurableExecutionHistory gives them. `replay` takes them."""
        with self._world.lock:
            return [event for arn in self.chain for event in self._service.history(arn)]

    async def send(self, body: Any, *, id: str | None = None, timeout: Duration | None = _SEND_SECONDS) -> str:
        """Puts a message in the inbox, runs the workflow until it waits again, and returns the message's id.

        It lets up to `timeout` pass for the inbox to open or have room, and raises as `DurableClient.send` does.

        ```python
        execution = await LocalRunner(plans).start("basic")
        await execution.send("pro")
        assert execution.published == "pro"
        ```
        """
        message_id, text = self._message(body, id)
        await sending.send(self._reader(seconds_or_forever(timeout)), self._last(), message_id, text)
        await self._settle()
        return message_id

    @overload
    async def ask(
        self, body: Any, *, id: str | None = ..., result_type: type[T], timeout: Duration | None = ...
    ) -> T: ...
    @overload
    async def ask(
        self, body: Any, *, id: str | None = ..., result_type: Any = ..., timeout: Duration | None = ...
    ) -> Any: ...

    async def ask(
        self, body: Any, *, id: str | None = None, result_type: Any = UNDECLARED, timeout: Duration | None = None
    ) -> Any:
        """Sends a message, runs the workflow until it replies, and returns the reply.

        It raises as `DurableClient.ask` does.

        ```python
        execution = await LocalRunner(plans).start("basic")
        assert await execution.ask("pro") == "From basic to pro"
        ```
        """
        codec, (message_id, text) = external_codec(result_type, None), self._message(body, id)
        reader = self._reader(seconds_or_forever(timeout))
        arn = await sending.send(
            self._reader(_SEND_SECONDS) if timeout is None else reader, self._last(), message_id, text
        )
        try:
            reply = await answers.reply_to(reader, arn, message_id)
        except WorkflowStuckError:
            raise NoReplyError(f"The workflow has not replied. {self._explain()}", message_id=message_id) from None
        finally:
            self._warnings.flush()
        await self._settle()
        return codec.decode(reply)

    def _message(self, body: Any, message_id: str | None) -> tuple[str, str]:
        # Counted, so that every run of a test has the same ids.
        return message(body, f"test-message-{next(self._messages)}" if message_id is None else message_id)

    def _reader(self, seconds: float = math.inf) -> Reader:
        return Reader(self._port, self._memory, seconds)

    async def wait(self) -> Self:
        """Runs the execution to its end, and returns it. Raises `WorkflowStuckError` if only the test could move it on.

        ```python
        execution = await LocalRunner(shipping).start("A-1")
        assert (await execution.wait()).result == "label-A-1"
        ```
        """
        await self._run_until(self._ended)
        self._warnings.flush()
        return self

    async def advance(self, duration: Duration) -> Self:
        """Moves the clock on by `duration`, running all that falls due on the way. Returns the execution.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        await execution.advance(timedelta(days=2))
        assert execution.elapsed.days == 2
        ```
        """
        seconds = to_seconds(duration, "The duration of advance()")
        await self._world.run_until(lambda: False, seconds=seconds, skips=True)
        return await self._settle()

    async def callback(self, name: str | None = None) -> OpenCallback:
        """Runs until a callback with this name, or any callback, is open. Of several with a name, gives the newest.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        approval = await execution.callback("approval")
        await approval.succeed("yes")
        assert execution.result == "yes"
        ```
        """
        await self._run_until(lambda: self._ended() or bool(self._open_callbacks(name)))
        await self._settle()
        if self._ended() or not (callbacks := self._open_callbacks(name)):
            wanted = "a callback" if name is None else f"the callback {name!r}"
            raise WorkflowStuckError(self._no_callback(wanted))
        return callbacks[0]

    async def cancel(self, reason: str | None = None) -> bool:
        """Asks a `cancellable=True` workflow to stop and clean up. Returns False if it has ended or was asked before.

        A workflow that is busy learns of it at its next poll: follow with `wait()`.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        await execution.cancel("The customer withdrew")
        assert (await execution.wait()).error.type == "ExecutionCanceled"
        ```
        """
        if reason is not None and not isinstance(reason, str):
            raise TypeError(f"A cancellation reason is text, not {type(reason).__name__}. Pass str(reason).")
        await self._run_until(self._can_be_asked)
        self._warnings.flush()
        if not self._is_cancellable(self._last()) and self.status in OPEN_STATUSES:
            raise NotCancellableError(NOT_CANCELLABLE)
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

    def _can_be_asked(self) -> bool:
        """Not before the first checkpoint, nor while the execution hands over."""
        if self._ended() or not self._is_cancellable(self._last()):
            return True
        request = self._cancel_request()
        return request is not None and request["CallbackDetails"].get("Error", {}).get("ErrorType") != SEAL_ERROR

    async def stop(self) -> Self:
        """Ends the execution at once, with no cleanup, as StopDurableExecution does. Returns the execution.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        assert (await execution.stop()).status == "STOPPED"
        ```
        """
        return await self._act(lambda: [self._service.stop(arn) for arn in self.chain])

    async def pause(self) -> Self:
        """Pauses the execution, as PauseDurableExecution does, and returns it.

        Nothing is invoked until `resume()`. A running invocation ends at its next call.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        assert (await execution.pause()).status == "PAUSED"
        ```
        """
        return await self._act(lambda: self._service.pause(self._last()))

    async def resume(self) -> Self:
        """Lets a paused execution go on, and returns it.

        ```python
        execution = await LocalRunner(orders).start("A-1")
        await execution.pause()
        assert (await execution.resume()).status == "RUNNING"
        ```
        """
        return await self._act(lambda: self._service.resume(self._last()))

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
        if self.status in OPEN_STATUSES:
            return False
        chain = self.chain
        is_open = any(self._service.status(arn) in OPEN_STATUSES for arn in chain)
        return not is_open and not any(sandbox.arn in chain for sandbox in self._world.sandboxes)

    def _describe(self) -> dict[str, Any]:
        with self._world.lock:
            return self._service.describe(self._last())

    def _now(self) -> float:
        return self._world.clock.epoch_seconds()

    def _wire_operations(self) -> list[dict[str, Any]]:
        with self._world.lock:
            return [wire for arn in self.chain for wire in self._service.operations(arn)[1:]]

    def _last_operations(self) -> list[dict[str, Any]]:
        with self._world.lock:
            return self._service.operations(self._last())[1:]

    def _last_history(self) -> list[dict[str, Any]]:
        with self._world.lock:
            return self._service.history(self._last())

    def _cancel_request(self) -> dict[str, Any] | None:
        return next((wire for wire in self._last_operations() if wire.get("SubType") == CANCEL_REQUEST), None)

    def _open_callbacks(self, name: str | None) -> list[OpenCallback]:
        return [OpenCallback(self, each.id, each.name) for each in open_callbacks(self._last_operations(), name)]

    def _unanswered(self) -> list[tuple[dict[str, Any], str | None]]:
        return unanswered(self._last_operations())

    def _explain(self) -> str:
        if self._world.closed:
            return "The execution cannot go on, as its runner is closed."
        if self.status == "PAUSED":
            return "The execution cannot go on, as it is paused. Call `await execution.resume()`."
        waiting = self._unanswered()
        takes_messages = any(wire.get("SubType") == SLOT for wire, _ in waiting)
        if takes_messages and all(wire.get("SubType") in (SLOT, CANCEL_REQUEST) for wire, _ in waiting):
            return (
                f"The execution cannot go on by itself: it is {self.status} and waits for a message. Use "
                "`execution = await runner.start(...)`, and `await execution.send(body)`."
            )
        # The cancel request is always open, so it is worth naming only when nothing else is.
        others = [(wire, name) for wire, name in waiting if wire.get("SubType") not in (CANCEL_REQUEST, SLOT)]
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
        """Answers it. Text is sent as it is, None as an empty answer, and any other value as JSON."""
        text = callback_outcome(answer)
        await self._execution._act(lambda: self._service.succeed_callback(self.id, text))

    async def fail(self, message: str | None = None, *, error_type: str | None = None, data: str | None = None) -> None:
        """Rejects it. The workflow gets a `CallbackRejectedError`."""
        error = error_object(message, error_type, data)
        await self._execution._act(lambda: self._service.fail_callback(self.id, error))

    async def heartbeat(self) -> None:
        """Restarts its heartbeat timeout."""
        await self._execution._act(lambda: self._service.heartbeat_callback(self.id))
