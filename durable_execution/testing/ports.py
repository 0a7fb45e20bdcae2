"""How a test, and `runner.client`, reach the runner's service: on its clock, and with no network."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ..client.calls import Calls
from ..client.pacing import Clock
from ..protocol.port import Wire
from ..protocol.transport import ServiceError
from .clock import MICROSECONDS
from .virtual_time import SandboxThread
from .world import World

T = TypeVar("T")

Api = Callable[[str, Wire], Wire]
"""Makes a call as `Port.call` does, but at once."""

_STUCK = (
    "The call waits for something that cannot happen, as no function is running and no timer is set. Pass a timeout=, "
    "or first do what the workflow waits for."
)


class WorldPort:
    """In place of polling, it lets time pass until the service has changed."""

    def __init__(self, world: World, api: Api) -> None:
        self._world, self._api = world, api
        self._seen = threading.local()

    def call_now(self, method: str, parameters: Wire) -> Wire:
        with self._world.lock:
            # A change after the first of several reads is news too, as that read has missed it.
            self._seen.changes = getattr(self._seen, "changes", self._world.service.changes)
            try:
                return self._api(method, parameters)
            finally:
                self._world.drive()

    def news(self) -> Callable[[], bool]:
        service = self._world.service
        seen = vars(self._seen).pop("changes", service.changes)
        return lambda: service.changes != seen

    async def call(self, method: str, parameters: Wire) -> Wire:
        return self.call_now(method, parameters)

    async def run(self, blocking: Callable[[], T]) -> T:
        return await asyncio.to_thread(blocking)

    async def pause(self, seconds: float, longest: float) -> None:
        await self.until(self.news(), longest)

    async def until(self, done: Callable[[], bool], longest: float) -> None:
        await self._world.run_until(done, seconds=None if longest == math.inf else longest, explain=lambda: _STUCK)

    def monotonic(self) -> float:
        return self._world.clock.now() / MICROSECONDS


class _WorldClock(Clock):
    def __init__(self, world: World, port: WorldPort) -> None:
        self._world, self._port = world, port

    def monotonic(self) -> float:
        return self._port.monotonic()

    def pause(self, seconds: float, longest: float) -> None:
        if isinstance(threading.current_thread(), SandboxThread):
            # An async body is blocking its own loop, so the world will not come to rest.
            time.sleep(seconds)
            with self._world.lock:
                self._world.clock.move_to(self._world.clock.now() + round(seconds * MICROSECONDS))
            return
        outcome: Future[None] = Future()
        waiting = self._port.until(self._port.news(), longest)

        def wait() -> None:  # on a thread, as the caller's may be running a loop of its own
            try:
                outcome.set_result(asyncio.run(waiting))
            except BaseException as error:
                outcome.set_exception(error)

        SandboxThread(target=wait, name="runner-client", daemon=True).start()
        outcome.result()


class LocalCalls(Calls):
    def __init__(self, world: World, api: Api) -> None:
        super().__init__(None)
        self._port = WorldPort(world, api)
        self.clock = _WorldClock(world, self._port)

    def __call__(self, method: str, **parameters: Any) -> Wire:
        try:
            return self._port.call_now(method, {key: value for key, value in parameters.items() if value is not None})
        except ServiceError as error:
            raise self.as_client_error(error, method.title().replace("_", "")) from None

    def can_leave_out_data(self) -> bool:
        return True
