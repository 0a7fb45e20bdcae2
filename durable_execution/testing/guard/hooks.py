"""Has the interpreter report the calls that workflow code makes. Nothing is patched.

With `sys.monitoring`, each function is looked at once, and only the user's go on reporting their calls. Without it, a
profile function is set for each stretch of workflow code. Sockets and processes raise audit events.
"""

import atexit
import sys
import threading
from collections.abc import Callable, Container
from types import CodeType, FrameType, FunctionType
from typing import Any

from ...context import DurableContext
from ...cpython import frame_at
from ...errors import DeterminismWarning
from ...runtime import Host, Kernel, current_kernel
from . import blame, hazards
from .hazards import MODULES, MODULES_BY_FILE, NATIVE_NAMES

_TOOL_IDS = (4, 3, 5)
"""The others are kept for debuggers, coverage and profilers."""
_monitoring: Any = getattr(sys, "monitoring", None)
_hosts: dict[Kernel | None, Host] = {}
_events = set(hazards.EVENTS)
_interruptible: set[threading.Thread] = set()
_lock = threading.Lock()
_installed = False
_tool: int | None = None


def attach(kernel: Kernel, host: Host, handler: object) -> bool:
    """Sends `host` the warnings about its workflow code. Returns whether it must call `set_profiling` to get them."""
    global _installed, _tool
    with _lock:
        adopted = blame.adopt_package_of(handler)
        if not _installed:
            _installed = True
            atexit.register(_stand_down)
            sys.addaudithook(_on_audit)
            _tool = _claim_tool()
            if _tool is not None:
                _monitoring.register_callback(_tool, _monitoring.events.PY_START, _on_start)
                _monitoring.register_callback(_tool, _monitoring.events.CALL, _on_call)
                _monitoring.set_events(_tool, _monitoring.events.PY_START)
        elif adopted and _tool is not None:
            _monitoring.restart_events()  # the package's functions may have been dismissed as a library's
        _hosts[kernel] = host
    return _tool is None


def detach(kernel: Kernel | None) -> None:
    _hosts.pop(kernel, None)


def set_profiling(on: bool) -> None:
    """Leaves another profiler alone, as a thread can have only one."""
    if on and _interruptible:
        _interruptible.difference_update([thread for thread in list(_interruptible) if not thread.is_alive()])
    if sys.getprofile() is (None if on else _on_profile):
        sys.setprofile(_on_profile if on and not _interruptible else None)


def unprofiled_beside(body: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a blocking body that can be interrupted, so that no workflow code is profiled while its thread lives.

    In Python 3.11, a profiled thread spins for as long as an interrupt is on its way to any other thread. That lasts
    until the body's blocking call returns, which may be never.
    """

    def run(*args: Any) -> Any:
        _interruptible.add(threading.current_thread())
        return body(*args)

    return run


def _claim_tool() -> int | None:
    for tool in _TOOL_IDS if _monitoring is not None else ():
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, "durable_execution")
            return tool
    return None


def _stand_down() -> None:
    """Finalizers still run after the interpreter has emptied the modules that the hooks need."""
    _events.clear()
    if _tool is not None:
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, None)
        _monitoring.register_callback(_tool, _monitoring.events.CALL, None)


def _on_start(code: CodeType, _offset: int) -> object:
    file = code.co_filename
    if file in MODULES_BY_FILE and hazards.is_watched(module := MODULES_BY_FILE[file], code):
        _check_python_call(module, frame_at(1))
        return None
    if blame.is_users_file(file) and blame.is_users(frame_at(1)):
        _monitoring.set_local_events(_tool, code, _monitoring.events.CALL)
    return _monitoring.DISABLE


def _on_call(code: CodeType, offset: int, function: object, first_argument: object) -> object:
    if type(function) is FunctionType and function.__module__ == DurableContext.__module__:
        return _monitoring.DISABLE  # as in `ctx.step(...)`, which calls nothing else another time
    if message := hazards.of_native_call(function, first_argument, code, offset):
        _warn_of_call(message, frame_at(1))
    elif current_kernel() is None:
        return _monitoring.DISABLE  # so bodies and tests run at full speed
    return None


def _on_profile(frame: FrameType, event: str, function: Any) -> None:
    if event == "call":
        module = frame.f_globals.get("__name__")
        if module in MODULES and hazards.is_watched(module, frame.f_code):
            _check_python_call(module, frame)
    elif event == "c_call" and function.__name__ in NATIVE_NAMES:
        _warn_of_call(hazards.of_native_call(function, None, frame.f_code, frame.f_lasti), frame)


def _on_audit(event: str, arguments: tuple[Any, ...], events: Container[str] = _events) -> None:
    """An audit hook cannot be removed, so it outlives this module's globals."""
    if event in events and (host := _current_host()) and (message := hazards.of_event(event, arguments)):
        frame = frame_at(1)
        if (place := blame.innermost_place(frame)) and not blame.is_excused(frame):
            host.warn(DeterminismWarning(message, file=place[0], line=place[1]))


def _check_python_call(module: str, frame: FrameType) -> None:
    if _current_host() and (caller := frame.f_back):
        _warn_of_call(hazards.of_python_call(module, frame, caller), caller)


def _warn_of_call(message: str | None, frame: FrameType) -> None:
    if message and (host := _current_host()) and (user := blame.direct_caller(frame)) and not blame.is_excused(user):
        host.warn(DeterminismWarning(message, file=user.f_code.co_filename, line=user.f_lineno))


def _current_host() -> Host | None:
    return _hosts.get(current_kernel())
