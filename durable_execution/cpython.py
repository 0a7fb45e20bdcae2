"""Everything that relies on private parts of CPython, asyncio or anyio. No other module may touch them.

The import checks that the private names exist, and `check` that they still behave as the SDK expects.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import gc
import logging
import os
import selectors
import sys
import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import Context
from functools import cache
from types import CodeType, FrameType
from typing import Any


def _refusal(*lacking: str) -> RuntimeError:
    return RuntimeError(
        f"durable_execution cannot run on this Python ({sys.implementation.name} {sys.version.split()[0]}), because "
        f"it needs: {'; '.join(lacking)}. Use CPython 3.11 to 3.14, or a newer release of durable_execution."
    )


def _private(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise _refusal(f"{owner.__name__}.{name}")
    return getattr(owner, name)


frame_at: Callable[[int], FrameType] = _private(sys, "_getframe")
"""0 gives the caller's own frame, and 1 the frame that called it."""
running_loop: Callable[[], asyncio.AbstractEventLoop | None] = _private(asyncio, "_get_running_loop")
hide_from_all_tasks: Callable[[asyncio.Task[Any]], None] = _private(asyncio, "_unregister_task")
_set_running_loop, _all_frames = _private(asyncio, "_set_running_loop"), _private(sys, "_current_frames")
_enter_task, _leave_task = _private(asyncio, "_enter_task"), _private(asyncio, "_leave_task")

# Whose code is calling.

Place = tuple[str, int]
"""A file and a line."""
NOWHERE: Place = ("<workflow>", 0)
ASYNCIO_FOLDER = os.path.dirname(asyncio.__file__) + os.sep
OUR_FOLDER = os.path.dirname(__file__) + os.sep
LIBRARIES = (ASYNCIO_FOLDER, OUR_FOLDER)
HANDLE_RUN: CodeType = _private(asyncio.Handle, "_run").__code__
"""The loop runs each callback from this code, so the frames above it belong to no callback."""
_FINALIZE = weakref.finalize.__call__.__code__
_GO_BETWEENS = frozenset({"asyncio", "anyio", "contextlib", __name__.partition(".")[0]})
"""Packages that start tasks and set timers only for their callers."""


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def find_caller() -> tuple[FrameType | None, bool]:
    """The running callback's innermost frame that is no go-between, and whether a finalizer is on its stack."""
    caller, frame = None, frame_at(0).f_back
    while frame is not None and (code := frame.f_code) is not HANDLE_RUN:
        if code.co_name == "__del__" or code is _FINALIZE:
            return caller, True
        if caller is None and package_of(frame) not in _GO_BETWEENS:
            caller = frame
        frame = frame.f_back
    return caller, False


def place_of(caller: FrameType | None) -> Place:
    """The caller's line. With no caller, the line that started the running task."""
    if caller is None:
        return getattr(asyncio.current_task(), "place", NOWHERE)
    return caller.f_code.co_filename, caller.f_lineno


def calling_place() -> Place:
    """The innermost line of the user's code, or failing that of a library's."""
    frames = [frame for frame in callback_frames(frame_at(0)) if package_of(frame) not in _GO_BETWEENS]
    frames.sort(key=lambda each: package_of(each) in sys.stdlib_module_names or is_installed(each.f_code.co_filename))
    return place_of(next(iter(frames), None))


def callback_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the running callback, from `frame` outwards."""
    while frame is not None and frame.f_code is not HANDLE_RUN:
        yield frame
        frame = frame.f_back


_GENERATOR_AWAITABLES = ("async_generator_asend", "async_generator_athrow", "anext_awaitable")


def awaiting_frames(task: asyncio.Task[Any]) -> Iterator[tuple[CodeType, int]]:
    """The code and the line of each coroutine and generator that a task is waiting in, outermost first."""
    coroutine: Any = task.get_coro()
    while True:
        if type(coroutine).__name__ in _GENERATOR_AWAITABLES:
            coroutine = next(iter(gc.get_referents(coroutine)), None)  # no attribute leads to its generator
        elif (frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "ag_frame", None)) is not None:
            yield frame.f_code, frame.f_lineno
            coroutine = coroutine.cr_await if hasattr(coroutine, "cr_frame") else coroutine.ag_await
        else:
            return


def callback_behind(error: BaseException) -> CodeType | None:
    """The callback that an error escaped from, if `Handle._run` caught it."""
    called = error.__traceback__ and error.__traceback__.tb_next
    return called and called.tb_frame.f_code


def functions_on_stack() -> Iterator[tuple[object, str]]:
    return ((frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in callback_frames(frame_at(1)))


def code_at(depth: int) -> CodeType:
    return frame_at(depth + 1).f_code


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


# Which part of asyncio or anyio is calling. They tell the loop nothing, so it has to look at their frames.

WAIT_FOR_MAKES_A_TASK = sys.version_info < (3, 12)
_TASK_GROUP_LEAKS = sys.version_info < (3, 13)
ANYIO_CANCEL_MESSAGE = "Cancelled via cancel scope "
ANYIO_CANCEL_CALLBACK = "_deliver_cancellation"
_ASYNCIO_TASKS = vars(asyncio.tasks)
_WRAP_FUTURE = asyncio.wrap_future.__code__
_MAKERS = {"wait_for": "wait_for", "as_completed": "as_completed", "_AsCompletedIterator.__init__": "as_completed"}


def task_maker(frame: FrameType | None) -> str | None:
    """Gives "wait_for" or "as_completed" if that function is behind the frame's call of `create_task`."""
    while frame is not None and frame.f_globals is _ASYNCIO_TASKS:
        if maker := _MAKERS.get(frame.f_code.co_qualname):
            return maker
        frame = frame.f_back
    return None


def is_wrapping_a_thread(frame: FrameType) -> bool:
    return frame.f_code is _WRAP_FUTURE


def waited_for_by(frame: FrameType) -> list[asyncio.Future[Any]]:
    """What `asyncio.wait` was given, if this is its frame."""
    return list(frame.f_locals["fs"]) if frame.f_globals is _ASYNCIO_TASKS and frame.f_code.co_name == "_wait" else []


def called_by_spent_gather() -> bool:
    """A `gather` that has raised or was cancelled reads its tasks' errors only to discard them."""
    if (frame := frame_at(1).f_back) is None or frame.f_code.co_qualname != "gather.<locals>._done_callback":
        return False
    outer = frame.f_locals["outer"]
    return outer is None or outer.done() or outer._cancel_requested


def called_by_leaky_task_group() -> bool:
    """Before 3.13, a `TaskGroup` that cancels its parent while it exits never takes that cancel back."""
    if not _TASK_GROUP_LEAKS or (frame := frame_at(1).f_back) is None:
        return False
    return frame.f_code.co_qualname == "TaskGroup._on_task_done" and bool(frame.f_locals["self"]._exiting)


def is_anyio_starting_a_thread(frame: FrameType) -> bool:
    return frame.f_code.co_name == "run_sync_in_worker_thread"


def anyio_job_of(frame: FrameType) -> asyncio.Future[Any] | None:
    return frame.f_locals.get("future")


def inside_anyio_wrapper(coroutine: Any) -> Any:
    """The coroutine that the user gave to an anyio task group. Any other coroutine is returned as it is."""
    while getattr(coroutine, "__qualname__", None) == "TaskHandle._run_coro" and coroutine.cr_frame is not None:
        coroutine = getattr(coroutine.cr_frame.f_locals.get("self"), "_coro", None)
    return coroutine


# The insides of tasks and of the loop.

_WAITS_ON_THE_LOOP = {"sleep", "_wait", "Event.wait", "Lock.acquire", "Semaphore.acquire", "Condition.wait"}
_WAITS_ON_THE_LOOP |= {"Queue.get", "Queue.put", "TaskGroup.__aexit__", "TaskGroup._aexit"}


def handle_runner() -> Callable[[asyncio.Handle], None]:
    """It is looked up anew, as monitors of slow callbacks replace it."""
    return asyncio.Handle._run


def will_be_woken_at_once(task: Any) -> bool:
    """A task that has cancelled itself does not stay at its next `await`."""
    return task is None or bool(task._must_cancel)


def has_unread_error(task: Any) -> bool:
    return bool(task._log_traceback)


def reaps_a_child_of(thread: threading.Thread, loop: asyncio.AbstractEventLoop) -> bool:
    """Where asyncio does not use a pidfd, a thread waits for each of a loop's processes."""
    return "waitpid-" in thread.name and any(each is loop for each in getattr(thread, "_args", ()))


def waits_on_the_loop(task: Any, *also: str) -> bool:
    """False if the task awaits a future that another thread might resolve. `also` names further harmless waits."""
    awaited = getattr(task, "_fut_waiter", None)
    if isinstance(awaited, asyncio.Task) or type(awaited).__name__ == "_GatheringFuture":
        return True
    names = [code.co_qualname for code, _ in awaiting_frames(task)]
    return bool(names) and (names[-1] in _WAITS_ON_THE_LOOP or names[-1] in also)


@contextlib.contextmanager
def running_by_hand(loop: asyncio.AbstractEventLoop, task: Any) -> Iterator[None]:
    """Lets the caller drive a task's coroutine after the loop has stopped, as if the loop were running it."""
    task._log_destroy_pending = False
    _set_running_loop(loop)
    _enter_task(loop, task)
    try:
        yield
    finally:
        _leave_task(loop, task)
        _set_running_loop(None)


class Loop(asyncio.SelectorEventLoop):
    """asyncio's loop, with public names for the private parts that the runtime needs."""

    _ready: deque[asyncio.Handle]
    _scheduled: list[asyncio.TimerHandle]
    _selector: selectors.BaseSelector

    def __init__(self, selector: selectors.BaseSelector | None = None) -> None:
        super().__init__(selector)
        self.ready = self._ready
        """The callbacks for the loop's next turn."""

    def has_timer_due(self, now: float) -> bool:
        return bool(self._scheduled) and self._scheduled[0].when() <= now

    def socket_watchers(self) -> Iterator[Context]:
        """The context variables of each callback that waits for a socket."""
        return (handle._context for key in self._selector.get_map().values() for handle in key.data if handle)

    def takes_generator(self, generator: Any) -> bool:
        """Called when an asynchronous generator begins. If the answer is False, asyncio looks after it."""
        return False

    def closes_generator(self, generator: Any, by_asyncio: Callable[[Any], None]) -> None:
        """Called when nothing refers to an unfinished asynchronous generator any more."""
        by_asyncio(generator)

    def _asyncgen_firstiter_hook(self, generator: Any) -> None:
        if not self.takes_generator(generator):
            super()._asyncgen_firstiter_hook(generator)  # type: ignore[misc]

    def _asyncgen_finalizer_hook(self, generator: Any) -> None:
        self.closes_generator(generator, super()._asyncgen_finalizer_hook)  # type: ignore[misc]


# Threads and memory.


def raise_in_thread(thread: threading.Thread, error: type[BaseException]) -> None:
    """The error is raised when the thread next runs Python code, so it cannot cut a C call short."""
    import ctypes

    set_error = getattr(getattr(ctypes, "pythonapi", None), "PyThreadState_SetAsyncExc", None)
    if set_error is None or set_error(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(error)) != 1:
        raise _refusal("PyThreadState_SetAsyncExc, for interrupt=True")


def let_pending_error_land() -> None:
    for _ in range(2):  # the interpreter looks for one each time that it jumps backwards
        pass


def is_inside(thread: threading.Thread, code: CodeType) -> bool:
    frame = _all_frames().get(thread.ident)
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return frame is not None


def release_logging_locks() -> None:
    """An interrupt can land between `logging`'s acquire and its `try`. The process's next log line would then hang."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    handlers = [logging.lastResort, *(handler for logger in loggers for handler in getattr(logger, "handlers", ()))]
    for lock in [vars(logging).get("_lock"), *(getattr(handler, "lock", None) for handler in handlers)]:
        if isinstance(lock, type(threading.RLock())):
            with contextlib.suppress(RuntimeError):  # only its owner can release an RLock
                while True:
                    lock.release()


def never_free(thing: object) -> None:
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


# The check.

_ASSUMED = {
    "queue": "the loop to keep its callbacks in _ready and _scheduled, and its sockets' in the selector",
    "handle": "the loop to run each callback from Handle._run",
    "task": "a Task to keep its state in _must_cancel, _fut_waiter and _log_traceback",
    "hidden": "_unregister_task to take a task out of all_tasks()",
    "future": "each new Future to call loop.get_debug()",
    "thread": "wrap_future() to ask the loop for its future",
    "wait": "wait() to ask the loop for a future, with its tasks in the variable fs",
    "as_completed": "as_completed() to start its tasks from the module asyncio.tasks",
    "gather": "gather() to read its tasks' errors in _done_callback",
    "generator": "the loop to hear of asynchronous generators through _asyncgen_firstiter_hook",
}
_VITAL = ("queue", "handle", "task", "hidden")
_IS_TESTED = sys.implementation.name == "cpython" and sys.version_info < (3, 15)


@cache
def check() -> None:
    """Runs a tiny program that shows each assumption at work, and raises if one fails. No loop may be running.

    On a Python that the SDK is tested on, only a library that patches asyncio can break one. Most workflows do not
    need the part that it has patched, so unless that is vital, this only logs a warning.
    """
    seen: dict[str | None, object] = {}

    def see(assumption: str | None, holds: object = True) -> None:
        seen[assumption] = seen.get(assumption) or holds

    class Task(asyncio.Task[None]):
        def exception(self) -> BaseException | None:
            see("gather", called_by_spent_gather())
            return super().exception()

    class Probe(Loop):
        def create_task(self, coro: Any, **options: Any) -> Any:
            see(task_maker(frame_at(1)))
            return Task(coro, loop=self)

        def create_future(self) -> asyncio.Future[Any]:
            see("thread", is_wrapping_a_thread(frame_at(1)))
            see("wait", waited_for_by(frame_at(1)))
            return super().create_future()

        def get_debug(self) -> bool:
            see("debug")
            return False

        def takes_generator(self, generator: Any) -> bool:
            see("generator")
            return True

    async def generator() -> AsyncIterator[None]:
        yield

    async def fail() -> None:
        raise ValueError

    async def program() -> None:
        seen.clear()
        asyncio.Future()
        see("future", "debug" in seen)
        idle = not loop.ready and not loop.has_timer_due(0)
        loop.call_at(0, int)
        task: Any = loop.create_task(asyncio.sleep(0))
        see("queue", idle and loop.ready and loop.has_timer_due(0) and list(loop.socket_watchers()))
        see("handle", list(callback_frames(frame_at(0)))[-1].f_back)
        see("task", not will_be_woken_at_once(task) and not has_unread_error(task) and task._fut_waiter is None)
        hide_from_all_tasks(task)
        see("hidden", task not in asyncio.all_tasks())
        asyncio.wrap_future(concurrent.futures.Future())
        await asyncio.wait([task])
        await next(iter(asyncio.as_completed([asyncio.sleep(0)])))
        with contextlib.suppress(ValueError):
            await asyncio.gather(fail(), fail())
        [_ async for _ in generator()]

    was_collecting = gc.isenabled()
    gc.disable()  # or a finalizer could start a task on the probe's loop
    try:
        with contextlib.closing(Probe()) as loop:
            loop.set_exception_handler(lambda *_: None)  # a broken program leaves tasks behind
            loop.run_until_complete(program())
    except (AttributeError, KeyError, TypeError) as error:
        raise _refusal(f"a private part of asyncio that has changed ({error!r})") from error
    finally:
        if was_collecting:
            gc.enable()
    broken = {assumption: text for assumption, text in _ASSUMED.items() if not seen.get(assumption)}
    if broken and (not _IS_TESTED or broken.keys() & _VITAL):
        raise _refusal(*broken.values())
    for text in broken.values():
        message = "A library has patched asyncio. durable_execution needs %s, or code that uses it may replay wrongly."
        logging.getLogger("durable_execution").warning(message, text)
