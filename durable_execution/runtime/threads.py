"""Runs a blocking body on a thread of its own, which can be interrupted."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ..cancellation import Flag

_NOTHING = object()
_RLOCK = type(threading.RLock())


class Interrupted(asyncio.CancelledError):
    """Raised inside a blocking body with `interrupt=True`. Like a task's cancellation, it is no `Exception`."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        # Python makes the instance at the moment that the interrupt lands.
        if isinstance(thread := threading.current_thread(), BodyThread):
            thread.landed = True


class BodyThread(threading.Thread):
    """A daemon, so that an abandoned body cannot keep the process alive."""

    def __init__(self, name: str, call: Callable[[], Any], done: Callable[[], None]) -> None:
        super().__init__(name=name, daemon=True)
        self.landed = False
        self.dropped = False
        self._call = call
        self._done = done
        self._gate = threading.Lock()
        self._inside = False
        self._wanted = False
        self._value: Any = _NOTHING
        self._error: BaseException = Interrupted()

    def interrupt(self) -> bool:
        """Sends the one interrupt that this thread ever gets. Returns False if the body has left already."""
        if not isinstance(sys.unraisablehook, _ResendDropped):
            sys.unraisablehook = _ResendDropped(sys.unraisablehook)
        with self._gate:
            first, self._wanted = not self._wanted, True
            if first and self._inside:
                if self.is_firing_a_token():  # cut short there, it would leave other bodies untold
                    self.send_once(lambda: not self.is_firing_a_token())
                else:
                    self._send()
            return self._inside

    def send_once(self, ready: Callable[[], bool]) -> None:
        def wait_and_send() -> None:
            while not ready():
                time.sleep(0.001)
            self.dropped = False
            with self._gate:
                if self._inside:
                    self._send()

        threading.Thread(target=wait_and_send, name=f"interrupt of {self.name}", daemon=True).start()

    def is_firing_a_token(self) -> bool:
        frame = sys._current_frames().get(self.ident or 0)
        while frame is not None and frame.f_code is not Flag.fire.__code__:
            frame = frame.f_back
        return frame is not None

    def _send(self) -> None:
        import ctypes

        assert self.ident is not None
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident), ctypes.py_object(Interrupted))

    def result(self) -> Any:
        self.join()
        if self._value is _NOTHING:
            raise self._error
        return self._value

    def run(self) -> None:
        try:
            try:
                with self._gate:
                    self._inside = not self._wanted
                if self._inside:
                    self._value = self._call()
            finally:
                with self._gate:
                    self._inside = False
                # None is sent from here on. One that is on its way lands at the next call, still within the try.
                _land_pending_interrupt()
        except BaseException as error:
            self._error = error
        if self.landed:
            _release_logging_locks()
        self._done()


class _ResendDropped:
    """Python drops an interrupt that lands in a finalizer, and the garbage collector runs those on any thread."""

    def __init__(self, previous: Callable[[sys.UnraisableHookArgs], object]) -> None:
        self._previous = previous

    def __call__(self, unraisable: sys.UnraisableHookArgs) -> None:
        thread = threading.current_thread()
        if unraisable.exc_type is Interrupted and isinstance(thread, BodyThread):
            thread.send_once(lambda: thread.dropped)  # sooner, it would land in this hook and be lost for good
            thread.dropped = True  # last, as no interrupt can land between here and the return
        else:
            self._previous(unraisable)


def _land_pending_interrupt() -> None:
    for _ in range(2):
        pass


def _release_logging_locks() -> None:
    """An interrupt can land between `logging`'s acquire and its `try`. The process's next log line would then hang."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    handlers = [logging.lastResort, *(handler for logger in loggers for handler in getattr(logger, "handlers", ()))]
    for lock in [vars(logging).get("_lock"), *(getattr(handler, "lock", None) for handler in handlers)]:
        if isinstance(lock, _RLOCK):
            with contextlib.suppress(RuntimeError):  # only its owner can release an RLock
                while True:
                    lock.release()
