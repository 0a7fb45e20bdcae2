"""Which calls a replay cannot repeat, and what to write in their place.

`time.monotonic` and `time.perf_counter` are left out on purpose: workflows read them to measure durations.
"""

import os
import random
import socket
import sys
import time
from datetime import date
from opcode import opname
from types import BuiltinFunctionType, CodeType, FrameType, MethodType
from typing import Any

_DIFFERS = "which gives another value on each replay"
_SYSTEM_RANDOM = (
    f"Workflow code draws from the system's random source, {_DIFFERS}. "
    "Make a secret in a step. For other values, use ctx.random() or ctx.uuid4()."
)
_UNSEEDED = (
    f"Workflow code makes a random generator with no seed, {_DIFFERS}. Seed it, as in random.Random(ctx.random())."
)
_SLEEP = (
    "Workflow code calls time.sleep(), which blocks the event loop, and does so again on each replay. "
    "Use `await asyncio.sleep()` or `await ctx.wait()`."
)
_NETWORK = "Workflow code makes a blocking network call, which each replay makes again. Move it into a step."
_PROCESS = "Workflow code starts a process, which each replay starts again. Move it into a step."

_CLOCKS = ("time", "time_ns")
_CONVERTERS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
"""The functions of `time` that read the clock when they have this many arguments. With more, they convert a time."""
_DATES = ("now", "utcnow", "today")
_UUIDS = ("uuid1", "uuid4", "uuid6", "uuid7")
_GLOBAL_GENERATOR: object = random.random.__self__  # type: ignore[attr-defined]

MODULES = frozenset({"random", "secrets", "uuid"})
"""Those whose watched functions are written in Python, and so are seen as they start."""
MODULES_BY_FILE = {os.path.join(os.path.dirname(random.__file__), f"{name}.py"): name for name in MODULES}

NATIVE_NAMES = frozenset({*_CLOCKS, *_CONVERTERS, *_DATES, "sleep", "urandom", "random", "getrandbits"})
"""Lets a hook that sees every call dismiss most of them at once."""

EVENTS = {
    **dict.fromkeys(("socket.connect", "http.client.send"), _NETWORK),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), _NETWORK),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"), _PROCESS),
}
"""By audit event. All of a kind have one message, so a request that raises several events is reported once."""


def _clock(call: str) -> str:
    return f"Workflow code calls {call}(), {_DIFFERS}. Use ctx.now()."


def _random(call: str) -> str:
    return f"Workflow code calls {call}(), {_DIFFERS}. Use ctx.random(), or a random.Random(ctx.random())."


def is_watched(module: str, code: CodeType) -> bool:
    """Whether a function in one of `MODULES` can be a hazard."""
    if module == "uuid":
        return code.co_name in _UUIDS
    return code.co_name[0] not in "_<" or code.co_qualname == "Random.__init__"


def of_python_call(module: str, frame: FrameType, caller: FrameType) -> str | None:
    """The message for a watched function whose frame has just started."""
    name = frame.f_code.co_name
    if module == "uuid":
        return f"Workflow code calls uuid.{name}(), {_DIFFERS}. Use ctx.uuid4()."
    if module == "secrets":
        return _SYSTEM_RANDOM
    arguments = frame.f_locals
    generator = arguments.get("self")
    if generator is _GLOBAL_GENERATOR:
        return _random(f"random.{name}")
    if isinstance(generator, random.SystemRandom):
        # numpy's RandomState(seed), which has no frame of its own, draws these bits and then discards them.
        discarded = name == "getrandbits" and "RandomState" in caller.f_code.co_names
        return None if discarded or name == "__init__" else _SYSTEM_RANDOM
    seed = {"__init__": "x", "seed": "a"}.get(name)
    return _UNSEEDED if seed is not None and arguments.get(seed, 0) is None else None


def of_native_call(function: Any, first_argument: object, caller: CodeType, offset: int) -> str | None:
    """The message for a function that has no frame. Only types are compared, as a proxy's attributes can run code."""
    kind = type(function)
    # Python 3.14 has already split a bound method into its function and a first argument.
    owner: Any = function.__self__ if kind is BuiltinFunctionType or kind is MethodType else first_argument
    if type(owner).__name__ == "RandomState" and owner is getattr(sys.modules.get("numpy.random.mtrand"), "_rand", 0):
        return _random(f"numpy.random.{getattr(function, '__name__', 'random')}")
    if kind is not BuiltinFunctionType:
        return None
    name = function.__name__
    if owner is time:
        if name in _CLOCKS or (name in _CONVERTERS and _argument_count(caller, offset) == _CONVERTERS[name]):
            return _clock(f"time.{name}")
        return _SLEEP if name == "sleep" else None
    if owner is _GLOBAL_GENERATOR:
        return _random(f"random.{name}")
    if name in _DATES and issubclass(type(owner), type) and issubclass(owner, date):
        return _clock(f"{owner.__name__}.{name}")
    return _SYSTEM_RANDOM if function is os.urandom else None


def of_event(event: str, arguments: tuple[Any, ...]) -> str | None:
    """The message for one of `EVENTS`."""
    if event == "socket.connect" and (arguments[0].type != socket.SOCK_STREAM or arguments[0].gettimeout() == 0):
        return None  # it waits for nothing. The runtime itself reports asyncio's sockets
    return EVENTS[event]


def _argument_count(caller: CodeType, offset: int) -> int | None:
    """No hook is given a native function's arguments, but the instruction that calls it holds their number."""
    instruction, count = caller.co_code[offset : offset + 2]
    return count if opname[instruction] in ("CALL", "PRECALL") else None
