"""Imports the user's handler."""

import importlib
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

from .common import CliError

HANDLER_HELP = "module:attribute, found from the current folder, or path/to/file.py:attribute"

_LIBRARIES = (
    "<",
    f"{Path(__file__).parent.parent}{os.sep}",
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib")),
)


def claim_stdout() -> TextIO:
    """Returns the real stdout. Whatever else this process and its children print goes to stderr from now on."""
    real = open(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return real


def load_workflow(spec: str) -> Callable[..., Any]:
    handler = load_function(spec)
    if not _is_durable(handler):
        raise CliError(f"{spec} is not a durable handler. Decorate it with @durable_execution.")
    return handler


def load_function(spec: str) -> Callable[..., Any]:
    where, _, attribute = spec.rpartition(":")
    if not where or not attribute.isidentifier():
        raise CliError(f"{spec!r} does not name a handler. Write module:attribute, such as app:handler.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module = _import_file(where) if where.endswith(".py") or "/" in where or os.sep in where else _import(where)
    function: Callable[..., Any] | None = getattr(module, attribute, None)
    if not callable(function):
        found = ", ".join(name for name, value in vars(module).items() if _is_durable(value))
        fix = f"Its durable handlers are: {found}." if found else "It has no durable handler either: check the module."
        raise CliError(f"{getattr(module, '__file__', None) or where} has no function {attribute!r}. {fix}")
    return function


def _import_file(given: str) -> ModuleType:
    """By the name that it would have on Lambda, since stored values and errors name their classes' modules."""
    path = Path(os.path.abspath(given.removesuffix(".py") + ".py"))
    if not os.path.isfile(path):
        raise CliError(f"There is no file {path}. Check the path.")
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    parts = path.relative_to(root).with_suffix("").parts
    if any("." in part for part in parts):
        raise CliError(f"{given} cannot be imported, as a module's name cannot hold a dot. Rename it.")
    sys.path.insert(0, str(root))
    module = _import(".".join(parts).removesuffix(".__init__"))
    origin = getattr(module, "__file__", None)
    if origin is None or not path.samefile(origin):
        raise CliError(f"{given} has the name of a module that is already loaded ({origin or 'built in'}). Rename it.")
    return module


def _import(name: str) -> ModuleType:
    if not all(name.split(".")):
        raise CliError(f"{name!r} is not a module's name. Write it as in app:handler or orders.app:handler.")
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise CliError(
                f"There is no module {error.name!r} in {os.getcwd()} or among the installed packages. "
                "Run the command in the folder that has it, or write path/to/file.py:handler."
            ) from None
        raise CliError(_import_failure(name, error)) from None


def _import_failure(name: str, error: BaseException) -> str:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
        message = error.msg
    file, line = next((place for place in reversed(places) if not place[0].startswith(_LIBRARIES)), (None, 0))
    where = f" at {file}:{line}" if file else ""
    fix = f"Install it for {sys.executable}, or correct the import. " if isinstance(error, ModuleNotFoundError) else ""
    message = " ".join(message.split()).rstrip(".")
    return f"Importing {name} failed{where} with {type(error).__name__}: {message}. {fix}".rstrip()


def _is_durable(value: object) -> bool:
    from ..testing.handlers import is_durable  # here, so that --help does not load the harness

    return is_durable(value)
