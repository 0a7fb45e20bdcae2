"""Puts a sandbox's event loop, and `token.sleep` in its threads, on the world's clock."""

import asyncio
import selectors
import threading
import time

from ..cancellation import Flag, blocking_sleep
from ..cpython import reaps_a_child_of, running_loop, waits_on_the_loop
from ..runtime import BodyThread, QueueLoop
from .world import SLICE_SECONDS, Sandbox, World

_OUR_WAITS = ("CancellationToken.wait", "Attempt._run_on_thread")


class SandboxThread(threading.Thread):
    """Told apart from the user's threads, which might be about to resolve a future."""


class VirtualSelector(selectors.DefaultSelector):  # type: ignore[valid-type,misc,unused-ignore]
    """Where the loop would sleep, it asks the world to move the clock instead. Sockets and threads stay real."""

    def __init__(self, world: World, sandbox: Sandbox, loop: QueueLoop) -> None:
        super().__init__()
        self._world = world
        self._sandbox = sandbox
        self._loop = loop
        self._watched = self.get_map()
        self._sleepers: set[threading.Event] = set()
        self._real_sleep = blocking_sleep.get()
        if not world.clock.real:
            blocking_sleep.set(self._sleep)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 and len(self._watched) == 1:  # the loop's own pipe, which only serves to wake it
            return []
        events = super().select(0)
        if events or timeout == 0:
            return events
        working = self._awaits_real_work()
        if not self._world.block(self._sandbox, timeout, working=working):
            return events
        if not self._world.clock.real:
            timeout = min(SLICE_SECONDS, timeout or SLICE_SECONDS) if working else None
        began = time.monotonic()
        events = super().select(timeout)
        self._world.unblock(self._sandbox, began if working else None, timed_out=not events)
        return events

    def close(self) -> None:
        super().close()
        for sleeper in list(self._sleepers):
            sleeper.set()

    def _awaits_real_work(self) -> bool:
        if len(self._watched) > 1 or self._loop.thread_jobs > len(self._sleepers):  # one is the loop's own pipe
            return True
        ours = (SandboxThread, BodyThread, type(threading.main_thread()))
        if all(isinstance(thread, ours) for thread in threading.enumerate()):
            return False
        if any(reaps_a_child_of(thread, self._loop) for thread in threading.enumerate()):
            return True
        return not all(waits_on_the_loop(task, *_OUR_WAITS) for task in self._loop.other_tasks)

    def _sleep(self, flag: Flag, seconds: float) -> None:
        loop = self._loop
        if running_loop() is loop or loop.is_closed():
            self._real_sleep(flag, seconds)
            return
        woken = threading.Event()
        timers: list[asyncio.TimerHandle] = []

        def begin() -> None:
            self._sleepers.add(woken)
            timers.append(loop.after(seconds, end))
            flag.listen(on_fired)  # here, as the clock may jump before the sleeping thread runs again

        def end() -> None:
            flag.forget(on_fired)
            self._sleepers.discard(woken)
            timers[0].cancel()
            woken.set()

        def on_fired(_: str | None) -> None:
            loop.defer(end)

        loop.defer(begin)
        while not woken.wait(1) and not loop.is_closed():
            pass
