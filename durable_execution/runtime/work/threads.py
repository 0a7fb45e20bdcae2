"""Runs a blocking body on a thread of its own, which can be interrupted."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ... import cpython
from ...cancellation import Flag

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
                if self.is_firing_a_token():  # if it were cut short there, other bodies would not be told
                    self.send_once(lambda: not self.is_firing_a_token())
                else:
                    cpython.raise_in_thread(self, Interrupted)
            return self._inside

    def send_once(self, ready: Callable[[], bool]) -> None:
        def wait_and_send() -> None:
            while not ready():
                time.sleep(0.001)
            self.dropped = False
            with self._gate:
                if self._inside:
                    cpython.raise_in_thread(self, Interrupted)

        threading.Thread(target=wait_and_send, name=f"interrupt of {self.name}", daemon=True).start()

    def is_firing_a_token(self) -> bool:
        return cpython.is_inside(self, Flag.fire.__code__)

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
                # No interrupt is sent from here on. One that is on its way lands in this call, still inside the try.
                cpython.let_pending_error_land()
        except BaseException as error:
            self._error = error
        if self.landed:
            cpython.release_logging_locks()
        self._done()


class _ResendDropped:
    """Python drops an interrupt that lands in a finalizer, and the garbage collector runs those on any thread."""

    def __init__(self, previous: Callable[[sys.UnraisableHookArgs], object]) -> None:
        self._previous = previous

    def __call__(self, unraisable: sys.UnraisableHookArgs) -> None:
        thread = threading.current_thread()
        if unraisable.exc_type is Interrupted and isinstance(thread, BodyThread):
            thread.send_once(lambda: thread.dropped)  # any sooner, it would land in this hook and be lost
            thread.dropped = True  # this comes last, as no interrupt can land between here and the return
        else:
            self._previous(unraisable)
