"""Runs a blocking body on a thread of its own, which can be interrupted."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import Any

_NOTHING = object()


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
        self._call = call
        self._done = done
        self._gate = threading.Lock()
        self._inside = False
        self._wanted = False
        self._value: Any = _NOTHING
        self._error: BaseException = Interrupted()

    def interrupt(self) -> bool:
        """Sends the one interrupt that this thread ever gets. Returns False if the body has left already."""
        import ctypes

        with self._gate:
            first, self._wanted = not self._wanted, True
            if first and self._inside:
                assert self.ident is not None
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident), ctypes.py_object(Interrupted))
            return self._inside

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
        self._done()


def _land_pending_interrupt() -> None:
    for _ in range(2):
        pass
