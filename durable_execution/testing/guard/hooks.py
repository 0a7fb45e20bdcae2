"""Has the interpreter report the calls that workflow code makes. Nothing is patched.

With `sys.monitoring`, each function is looked at once, and only the user's go on reporting their calls. Without it, a
profile function is set for each stretch of workflow code. Sockets and processes raise audit events.
"""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Container
from types import CodeType, FrameType
from typing import Any

from ...errors import DeterminismWarning
from ...runtime.host import Host
from ...runtime.scope import current_scope
from . import blame, hazards
from .hazards import MODULES

_TOOL_IDS = (4, 3, 5)
"""The others are kept for debuggers, coverage and profilers."""
_monitoring: Any = getattr(sys, "monitoring", None)
_hosts: set[Host] = set()
_events = set(hazards.EVENTS)
_lock = threading.Lock()
_installed = False
_tool: int | None = None


def attach(host: Host, handler: object) -> bool:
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
        _hosts.add(host)
    return _tool is None


def detach(host: Host) -> None:
    _hosts.discard(host)


def set_profiling(on: bool) -> None:
    """Leaves another profiler alone, as a thread can have only one."""
    if sys.getprofile() is (None if on else _on_profile):
        sys.setprofile(_on_profile if on else None)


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
    frame = sys._getframe(1)
    module = frame.f_globals.get("__name__")
    if module in MODULES and hazards.is_watched(module, code):
        _check_python_call(module, frame)
        return None
    if blame.is_users(frame):
        _monitoring.set_local_events(_tool, code, _monitoring.events.CALL)
    return _monitoring.DISABLE


def _on_call(_code: CodeType, _offset: int, function: object, first_argument: object) -> object:
    if _check_native_call(function, first_argument, sys._getframe(1)) or current_scope() is not None:
        return None
    return _monitoring.DISABLE  # so bodies and tests run at full speed


def _on_profile(frame: FrameType, event: str, function: object) -> None:
    if event == "c_call":
        if function.__name__ in hazards.NATIVE_NAMES:  # type: ignore[attr-defined]
            _check_native_call(function, None, frame)
    elif event == "call":
        module = frame.f_globals.get("__name__")
        if module in MODULES and hazards.is_watched(module, frame.f_code):
            _check_python_call(module, frame)


def _on_audit(event: str, arguments: tuple[Any, ...], events: Container[str] = _events) -> None:
    """An audit hook cannot be removed, so it outlives this module's globals."""
    if event in events and (host := _current_host()) and (message := hazards.of_event(event, arguments)):
        frame = sys._getframe(1)
        _warn(host, message, blame.innermost_user(frame), frame)


def _check_python_call(module: str, frame: FrameType) -> None:
    if not (host := _current_host()) or not (caller := blame.direct_caller(frame.f_back)):
        return
    if message := hazards.of_python_call(module, frame, caller):
        _warn(host, message, caller, caller)


def _check_native_call(function: object, first_argument: object, frame: FrameType) -> bool:
    """Returns whether the call is a hazard, wherever it is made."""
    message = hazards.of_native_call(function, first_argument, frame)
    if message and (host := _current_host()) and (caller := blame.direct_caller(frame)):
        _warn(host, message, caller, caller)
    return message is not None


def _current_host() -> Host | None:
    scope = current_scope()
    return scope.invocation.host if scope is not None and scope.invocation.host in _hosts else None


def _warn(host: Host, message: str, blamed: FrameType | None, stack: FrameType) -> None:
    if blamed is not None and not blame.is_excused(stack):
        host.warn(DeterminismWarning(message, file=blamed.f_code.co_filename, line=blamed.f_lineno))
