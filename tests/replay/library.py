"""A library with bad habits. `neighbours` loads it as a top-level package of its own, as a real one would be."""

import asyncio
import contextlib
import weakref


async def run():
    """Named like the workflows' own tasks, so only its being a finalizer's can keep it from moving them."""
    await asyncio.sleep(0.01)


async def flush(seconds):
    for _ in range(3):
        await asyncio.sleep(seconds)


def _start_closing(manner):
    with contextlib.suppress(RuntimeError):  # no loop is running
        loop = asyncio.get_running_loop()
        match manner:
            case 0:
                _keep(loop.create_task(run()))
            case 1:
                _keep(asyncio.Task(run()))
            case 2:
                loop.call_soon(_start_closing, 0)
            case 3:
                loop.call_soon_threadsafe(_start_closing, 0)
            case 4:
                loop.call_later(0.01, _start_closing, 0)


def _keep(task):
    """A collection can come as the invocation ends, and then the task never starts."""
    unfinished.append(task)


unfinished = []


def forget_tasks():
    for task in unfinished:
        task._log_destroy_pending = False
        if task.get_loop().is_closed() and (coroutine := task.get_coro()) is not None:
            coroutine.close()
    unfinished.clear()


class Client:
    """Starts to close itself when it is freed, which for one in a cycle is up to the garbage collector."""

    def __init__(self, manner, *, in_a_cycle):
        self.manner = manner
        self.cycle = self if in_a_cycle else None

    def __del__(self):
        _start_closing(self.manner)


class Session:
    def __init__(self, manner, *, in_a_cycle):
        self.cycle = self if in_a_cycle else None
        weakref.finalize(self, _start_closing, manner).atexit = False


def start_housekeeping(manner, seconds):
    """As a client does only while its process is cold, or its buffer is full."""
    match manner:
        case 0:
            return asyncio.create_task(flush(seconds))
        case 1:
            return asyncio.Task(flush(seconds))
        case 2:
            return asyncio.create_task(asyncio.sleep(seconds))
        case 3:
            return asyncio.create_task(asyncio.Event().wait())
    return asyncio.get_running_loop().call_later(seconds, int)
