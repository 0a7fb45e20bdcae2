"""Deals with Powertools' handler decorators that stand on the wrong side of `@durable_execution`.

Most take the function below them to have finished when it returns, but a coroutine function has not yet begun.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, TypeVar

from .cpython import calling_place, functions_on_stack

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

# These do not read the event, so they mean the same above our decorator.
_MOVABLE = ("capture_lambda_handler", "log_metrics")
_EVENT_READERS = ("event_parser", "event_source", "kafka_consumer", "validator")
_REFUSALS = {
    "inject_lambda_context": "Powertools' inject_lambda_context needs Lambda's own context. "
    "Put it above @durable_execution.",
    "idempotent": "Powertools' idempotent cannot await a workflow. Below @durable_execution, use the one in "
    "durable_execution.integrations.powertools, which takes the same arguments.",
}


def split_off_movable(workflow: F) -> tuple[F, list[Function]]:
    """The workflow without the wrappers that belong around the handler, and those wrappers, outermost first."""
    movable: list[Function] = []
    while _decorator_of(workflow) in _MOVABLE:
        movable.append(workflow)
        workflow = vars(workflow)["__wrapped__"]
    others: list[Function] = []
    inspect.unwrap(workflow, stop=others.append)
    for wrapper in others:
        _check(wrapper)
    return workflow, movable


def wrap_again(handler: Function, wrappers: list[Function]) -> Function:
    """Copies each wrapper, with its options, so that it calls the handler in place of the workflow."""
    for wrapper in reversed(wrappers):
        inner = vars(wrapper)["__wrapped__"]
        cells = tuple(CellType(handler) if cell.cell_contents is inner else cell for cell in wrapper.__closure__ or ())
        copy = FunctionType(wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, cells)
        handler = functools.update_wrapper(copy, handler)
    return handler


def blame_event_reader(error: ValueError) -> None:
    """For a handler whose event is no durable invocation: raises if a decorator above has put it in place of one."""
    for module, function in functions_on_stack():
        if (name := function.lstrip("_")) in _EVENT_READERS and _is_powertools(module):
            raise TypeError(
                f"Powertools' {name} got the service's envelope, and not the execution's input. "
                "Put it below @durable_execution."
            ) from error


def _is_powertools(module: object) -> bool:
    return str(module).startswith("aws_lambda_powertools.")


def _check(wrapper: Function) -> None:
    name = _decorator_of(wrapper)
    if name in _REFUSALS:
        raise TypeError(_REFUSALS[name])
    if name in _MOVABLE:
        message = f"Powertools' {name} ends here before the workflow begins. Put it above @durable_execution."
        warnings.warn_explicit(message, RuntimeWarning, *calling_place())


def _decorator_of(wrapper: Function) -> str | None:
    """The name of the Powertools decorator that made this function. `functools.wraps` hides it from all but code."""
    if type(wrapper) is not FunctionType or "__wrapped__" not in vars(wrapper):
        return None
    if not _is_powertools(wrapper.__globals__.get("__name__")):
        return None
    name = wrapper.__code__.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
    if name != "lambda_handler_decorator":
        return name
    middleware = inspect.getclosurevars(wrapper).nonlocals.get("decorator")
    is_theirs = _is_powertools(getattr(middleware, "__module__", None))
    return str(getattr(middleware, "__name__", "")).lstrip("_") if is_theirs else None
