"""A test's handle on one execution behind Lambda's API."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, ParamSpec, Self, TypeVar

from botocore.exceptions import ClientError

from ..chains.reader import OPEN_STATUSES, poll_delays
from ..client import DurableClient
from ..client.calls import error_code
from ..client.client import calls_of
from ..client.following import catch_up, has_ended, successor_in
from ..client.info import open_callbacks
from ..client.state import Wire, operations_in
from ..durations import Duration, to_seconds
from ..protocol.continuations import read_pointer
from ..protocol.events import Entry, Event
from ..serialization import UNDECLARED, Codec
from .inspection import InspectedExecution
from .world import WorkflowStuckError

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_POLL = 1.0
_QUIET_SECONDS = 1.0
"""A function that is running and stores nothing for this long counts as waiting."""
_SETTLE_SECONDS = 10.0
"""Enough for a cold start."""
_REFUSALS = (
    "CallbackTimeoutException",
    "InvalidParameterValueException",
    "ResourceConflictException",
    "ValidationException",
)

# Calls sleep for their turn, so they would crowd the test's own work out of the loop's default executor.
_threads = ThreadPoolExecutor(64, thread_name_prefix="cloud-runner")


async def in_thread(function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, partial(function, *args, **options))


class CloudExecution(InspectedExecution):
    """Its properties make no call: they show the execution as of its last coroutine, such as `refresh()`."""

    def __init__(
        self,
        client: DurableClient,
        arn: str,
        result_codec: Codec,
        timeout: float,
        read_logs: Callable[[str, float], list[Wire]],
    ) -> None:
        self._client = client
        self._call = calls_of(client)
        self._timeout = timeout
        self._read_logs = read_logs
        self._description: Wire = {"Status": "RUNNING", "StartTimestamp": time.time()}
        self._chain = [arn]
        self._earlier: list[Event] = []
        self._events: list[Event] = []
        """Those of the chain's last execution."""
        self._changed_at = time.monotonic()
        self._reading = asyncio.Lock()
        super().__init__(arn, result_codec)

    @property
    def history(self) -> list[Event]:
        return [*self._earlier, *self._events]

    @property
    def chain(self) -> list[str]:
        return list(self._chain)

    async def send(self, body: Any, *, id: str | None = None, timeout: Duration | None = 30) -> str:
        """Puts a message in the inbox, and returns its id once the workflow waits again."""
        return await self._act(partial(self._client.send, self._chain[-1], body, id=id, timeout=timeout))

    async def ask(
        self, body: Any, *, id: str | None = None, result_type: Any = UNDECLARED, timeout: Duration | None = None
    ) -> Any:
        """Sends a message, and returns the workflow's reply. `timeout` is the runner's by default."""
        seconds = self._timeout if timeout is None else timeout
        reply = await in_thread(
            self._client.ask, self._chain[-1], body, id=id, result_type=result_type, timeout=seconds
        )
        await self._settle()
        return reply

    async def refresh(self) -> Self:
        """Reads the execution's present state."""
        async with self._limit("its state"):
            await self._read()
        return self

    async def wait(self, *, timeout: Duration | None = None) -> Self:
        """Waits for the execution's end. `timeout` replaces the runner's."""
        async with self._limit("its end", timeout):
            delays = poll_delays(_LONGEST_POLL)
            while not self._ended():
                if await self._is_open():
                    await asyncio.sleep(next(delays))
                else:
                    await self._read_until(partial(self._has_left, self._chain[-1]))
        return self

    async def advance(self, duration: Duration) -> Self:
        """Lets `duration` pass, in real time."""
        await asyncio.sleep(to_seconds(duration, "The duration of advance()"))
        return await self._settle()

    async def callback(self, name: str | None = None) -> CloudCallback:
        """Waits until a callback with this name, or any callback, is open. Of namesakes, it gives the newest."""
        wanted = "a callback" if name is None else f"the callback {name!r}"
        async with self._limit(wanted):
            await self._read_until(lambda: self._ended() or bool(open_callbacks(operations_in(self._events), name)))
        if not self._idle():
            await self._settle()  # its submitter may not have run yet
        if self._ended() or not (callbacks := open_callbacks(operations_in(self._events), name)):
            raise WorkflowStuckError(self._no_callback(wanted))
        return CloudCallback(self, callbacks[0].id, callbacks[0].name)

    async def cancel(self, reason: str | None = None) -> bool:
        """Asks a `cancellable=True` workflow to stop and clean up. False if it has ended or was asked before."""
        return await self._act(partial(self._client.cancel, self.arn, reason, timeout=self._timeout))

    async def stop(self) -> Self:
        """StopDurableExecution: the execution ends at once, with no cleanup."""
        await self._act(partial(self._client.stop, self.arn))
        return await self.wait()

    async def pause(self) -> Self:
        """PauseDurableExecution: nothing is invoked until `resume()`. A running invocation ends at its next call."""
        await self._act(partial(self._client.pause, self.arn))
        return self

    async def resume(self) -> Self:
        await self._act(partial(self._client.resume, self.arn))
        return self

    async def logs(self, until: str | None = None) -> list[dict[str, Any]]:
        """The JSON lines of `ctx.logger` and `step.logger`, oldest first.

        Lines reach CloudWatch some seconds late. With `until`, waits for one whose message contains that text.
        """
        async with self._limit("its log" if until is None else f"a log line with {until!r}"):
            delays = poll_delays(_LONGEST_POLL)
            while True:
                lines = await in_thread(self._logs_of_chain)
                if until is None or any(until in str(line.get("message")) for line in lines):
                    return lines
                await asyncio.sleep(next(delays))

    def _logs_of_chain(self) -> list[Wire]:
        return [line for arn in self.chain for line in self._read_logs(arn, self._started_at())]

    async def _act(self, action: Callable[[], T], *, settle: bool = True) -> T:
        async with self._limit("the service's answer"):
            try:
                outcome = await in_thread(action)
            except ClientError as refusal:
                if error_code(refusal) in _REFUSALS:  # as on LocalRunner
                    raise ValueError(f"The service refused the call. {refusal}") from refusal
                raise
        await (self._settle() if settle else self.refresh())
        return outcome

    async def _appear(self) -> Self:
        """A new execution cannot always be read at once. This waits for the runner's timeout, past the client's own."""
        async with self._limit("it to appear"):
            for delay in poll_delays(_LONGEST_POLL):
                try:
                    await self._is_open()
                    break
                except ClientError as error:
                    if error_code(error) != "ResourceNotFoundException":
                        raise
                await asyncio.sleep(delay)
        return self

    async def _settle(self) -> Self:
        """The service does not say whether a function is running, so this goes by history."""
        give_up_at = time.monotonic() + min(_SETTLE_SECONDS, self._timeout / 2)

        def settled() -> bool:
            if self._ended() or self._idle() or time.monotonic() > give_up_at:
                return True
            in_step = self._last_of("StepStarted", "InvocationCompleted") == "StepStarted"
            return in_step and time.monotonic() - self._changed_at > _QUIET_SECONDS

        async with self._limit("its state"):
            await self._read_until(settled)
        return self

    def _last_of(self, *types: str) -> str | None:
        return next((event["EventType"] for event in reversed(self._events) if event["EventType"] in types), None)

    def _idle(self) -> bool:
        if self.status == "PAUSED":
            return True
        last = next((event for event in reversed(self._events) if event["EventType"] != "ExecutionResumed"), {})
        if last.get("EventType") == "ExecutionPaused":  # and resumed, with nothing in between
            return True
        # A failed invocation is followed by another.
        return last.get("EventType") == "InvocationCompleted" and not Entry(last).has_error

    def _ended(self) -> bool:
        return self.status not in OPEN_STATUSES and has_ended(self._events)

    def _has_left(self, arn: str) -> bool:
        return self._ended() or self._chain[-1] != arn

    async def _is_open(self) -> bool:
        """The cheapest call, with twice the history call's rate limit."""
        return (await in_thread(self._call.describe, self._chain[-1], data=False))["Status"] in OPEN_STATUSES

    async def _read_until(self, done: Callable[[], bool]) -> None:
        for delay in poll_delays(_LONGEST_POLL):
            await self._read()
            if done():
                return
            await asyncio.sleep(delay)

    async def _read(self) -> None:
        async with self._reading:
            while not self._ended():
                arn = self._chain[-1]
                events = await in_thread(catch_up, self._call, arn, self._events)
                description = await in_thread(self._call.describe, arn, data=has_ended(events))
                if description["Status"] not in OPEN_STATUSES and not has_ended(events):  # it ended in between
                    events = await in_thread(catch_up, self._call, arn, events)
                    description = await in_thread(self._call.describe, arn)
                if len(events) != len(self._events):
                    self._changed_at = time.monotonic()
                if (successor := successor_in(events, arn)) is None:
                    is_early = read_pointer(description.get("Result"), arn) is not None  # history has yet to show it
                    self._events, self._description = events, self._description if is_early else description
                    return
                self._call.patience.expect(successor)
                self._chain.append(successor)
                self._earlier, self._events = [*self._earlier, *events], []

    @asynccontextmanager
    async def _limit(self, awaited: str, timeout: Duration | None = None) -> AsyncIterator[None]:
        seconds = self._timeout if timeout is None else to_seconds(timeout, "timeout=")
        try:
            async with asyncio.timeout(seconds) as limit:
                yield
        except TimeoutError:
            if not limit.expired():  # the client's own, which says whether a message was delivered
                raise
            await self._last_look()
            names = [callback.name for callback in open_callbacks(operations_in(self._events), None)]
            waits = f" Its open callbacks are {names[:50]}." if names and not self._ended() else ""
            raise TimeoutError(
                f"Waited {seconds:g} s for {awaited}, and the execution is {self.status}.{waits} "
                f"Pass a longer timeout=, or see `durable-execution show '{self.arn}'`."
            ) from None

    async def _last_look(self) -> None:
        """So that the error, and the timeline in pytest's report, say where the execution was."""
        reading = asyncio.wait_for(self._read(), min(self._timeout, _SETTLE_SECONDS))
        await asyncio.gather(reading, return_exceptions=True)

    def _describe(self) -> Wire:
        return self._description

    def _now(self) -> float:
        return time.time()


class CloudCallback:
    """Answers a callback as the outside world would. An answer returns once the workflow waits again, or has ended."""

    def __init__(self, execution: CloudExecution, callback_id: str, name: str | None) -> None:
        self.id = callback_id
        self.name = name
        self._execution = execution
        self._client = execution._client

    async def succeed(self, answer: Any = None) -> None:
        """Text is sent as it is, None as an empty answer, and any other value as JSON."""
        await self._execution._act(partial(self._client.succeed_callback, self.id, answer))

    async def fail(self, message: str | None = None, *, error_type: str | None = None, data: str | None = None) -> None:
        send = partial(self._client.fail_callback, self.id, message, error_type=error_type, data=data)
        await self._execution._act(send)

    async def heartbeat(self) -> None:
        await self._execution._act(partial(self._client.heartbeat_callback, self.id), settle=False)
