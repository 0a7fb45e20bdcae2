"""Checks what a caller passed, before anything is started or written."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, pairwise
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..batch import Completion
from ..cancellation import CancellationToken, require_token
from ..protocol.limits import EXECUTION_OPERATIONS
from ..retry import Retry, RetryPolicy
from ..serialization import UNDECLARED, Codec, Serializer, result_type_of, stored_codec
from ..serialization.offloading import OffloadingCodec, PayloadStore
from ..serialization.signatures import TYPE_CACHE

if TYPE_CHECKING:
    from ..plugins import Plugin

T = TypeVar("T")

_DEFAULT_RETRY = Retry()
_UNMARKED = {TYPE_CACHE}
_UNUSUAL = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def check_body(body: Any, leading: tuple[str, ...], extra: int, call: str) -> None:
    """Checks that `body` takes the `leading` parameters and `extra` more."""
    count = len(leading) + extra
    if type(body) is FunctionType:
        code = body.__code__
        if code.co_argcount == count and not code.co_kwonlyargcount and not code.co_flags & _UNUSUAL:
            return
    shape = f"({', '.join(leading)}{', *args' if extra else ''})"
    if inspect.iscoroutine(body):
        body.close()  # the mistake is reported here, so spare the "never awaited" warning
        raise TypeError(f"{call} got a coroutine object. Pass the function {body.__name__} itself, not a call of it.")
    if not callable(body):
        raise TypeError(f"{call} needs a function that takes {shape}, not {type(body).__name__}.")
    label = body_name(body) or "the lambda"
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        raise TypeError(f"{call} cannot run the generator {label}. Return the result instead of yielding it.")
    try:
        signature = inspect.signature(body, follow_wrapped=False)
    except ValueError:  # a builtin that does not describe itself
        return
    try:
        signature.bind(*[None] * count)
    except TypeError as error:
        arguments = f" and {extra} more argument{'s' * (extra > 1)}" if extra else ""
        raise TypeError(
            f"{call} calls its function with ({', '.join(leading)}){arguments}, but {label} takes {signature}: "
            f"{error}. Define it to take {shape}."
        ) from None


def is_async(body: Any) -> bool:
    if type(body) is FunctionType and body.__dict__.keys() <= _UNMARKED:  # nearly every body, and far quicker
        return bool(body.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(body) or inspect.iscoroutinefunction(type(body).__call__)


def body_name(body: Callable[..., Any]) -> str | None:
    while isinstance(body, partial):
        body = body.func
    name: str = getattr(body, "__name__", type(body).__name__)
    return None if name == "<lambda>" else name


def name_for(given: str | None, body: Callable[..., Any]) -> str | None:
    return body_name(body) if given is None else given


def check_common(name: str | None, token: CancellationToken | None, key: str | None = None) -> None:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name= must be text, not {type(name).__name__}. Pass str(name).")
    if token is not None:
        require_token(token, "token=")
    if key is not None and not isinstance(key, str):
        raise TypeError(f"key= must be text, not {type(key).__name__}. Pass str(key).")
    if key == "":
        raise ValueError("key= is empty. Pass text that tells this operation from the others in its context, or None.")


def check_serializer(serializer: Serializer | None, what: str = "serializer=") -> Serializer | None:
    if serializer is not None and not all(callable(getattr(serializer, m, None)) for m in ("serialize", "deserialize")):
        raise TypeError(f"{what} needs an object with serialize(value) and deserialize(text), not {serializer!r}.")
    if isinstance(serializer, type) and inspect.isfunction(inspect.getattr_static(serializer, "serialize")):
        raise TypeError(f"{what} got the class {serializer.__name__}. Pass an instance: {serializer.__name__}().")
    return serializer


def external_serializer(serializer: Serializer | None, what: str = "serializer=") -> Serializer | None:
    if isinstance(serializer, PayloadStore):
        raise TypeError(
            f"{what} got {type(serializer).__name__}, which is for the results of steps and contexts. "
            "An invoke or a callback has another party: send it the object's key."
        )
    return check_serializer(serializer, what)


def check_policy(policy: object, what: str, parameters: tuple[str, str]) -> None:
    if isinstance(policy, type):
        fix = f"Retry(on={policy.__name__})" if issubclass(policy, BaseException) else f"{policy.__name__}()"
        raise TypeError(f"{what} got the class {policy.__name__}. Pass {fix}.")
    if not callable(policy):
        raise TypeError(
            f"{what} takes a Retry, Retry.NEVER or a function ({', '.join(parameters)}) -> duration | None, "
            f"not {policy!r}."
        )
    check_plain_function(policy, parameters, what)


def check_plugins(plugins: Iterable[Plugin]) -> tuple[Plugin, ...]:
    if plugins == ():
        return ()
    from ..plugins import Plugin  # it takes milliseconds to load

    if not isinstance(plugins, Iterable):
        raise TypeError(f"plugins= takes a list. Write plugins=[{type(plugins).__name__}(...)].")
    for plugin in (checked := tuple(plugins)):
        if not isinstance(plugin, Plugin):
            raise TypeError(f"plugins= takes instances of durable_execution.plugins.Plugin, not {plugin!r}.")
        for hook in vars(Plugin):
            if hook.startswith(("on_", "trace_")) and inspect.iscoroutinefunction(getattr(plugin, hook)):
                raise TypeError(f"{type(plugin).__name__}.{hook} must be a plain function: hooks are not awaited.")
    return checked


def retry_policy(retry: RetryPolicy | None) -> RetryPolicy:
    if retry is None:
        return _DEFAULT_RETRY
    if not isinstance(retry, Retry):
        check_policy(retry, "retry=", ("error", "attempt"))
    return retry


def check_completion(completion: object, total: int) -> None:
    if isinstance(completion, Completion):
        if (completion.min_successful or 0) > total:
            raise ValueError(
                f"min_successful is {completion.min_successful}, but the batch has {total} items, so it can "
                "never be reached. Lower it, for example to min(wanted, len(items))."
            )
    elif callable(completion) and not isinstance(completion, type):
        check_plain_function(completion, ("progress",), "completion=")
    elif completion is not None:
        raise TypeError(
            f"completion= takes a Completion(...) or None, not {completion!r}. "
            "For a rule of your own, pass a function (progress) -> bool."
        )


def listed(items: Iterable[T], call: str, *, most: int = EXECUTION_OPERATIONS) -> Sequence[T]:
    """A batch's items, in an order that every replay repeats."""
    if not isinstance(items, Iterable):
        raise TypeError(f"{call} needs a list or another iterable, not {type(items).__name__}.")
    if type(items) is range and not items[most:]:
        return cast(Sequence[T], items)
    found = list(islice(items, most + 1))
    if len(found) > most == EXECUTION_OPERATIONS:
        raise ValueError(
            f"{call} got more than {most:,} items, the most operations that an execution may have. "
            "Use ctx.map_steps(), handle the items in chunks, or share them among executions with ctx.invoke()."
        )
    if len(found) > most:
        raise ValueError(f"{call} got more than {most:,} items. Share them among executions with ctx.invoke().")
    # The order of a set differs from one process to the next.
    if isinstance(items, set | frozenset) and not _sort_fully(found):
        raise TypeError(f"{call} got a set that cannot be sorted into a fixed order. Pass a list.")
    return found


def _sort_fully(items: list[Any]) -> bool:
    try:
        items.sort()
        # Frozensets and NaN sort without an error, but stay in whatever order they came.
        return all(earlier < later for earlier, later in pairwise(items))
    except TypeError:
        return False


def check_plain_function(function: object, parameters: tuple[str, ...], what: str) -> None:
    check_body(function, parameters, 0, what)
    if is_async(function):
        raise TypeError(f"{what} takes a plain function, not an async one.")


def result_codec(body: Any, result_type: Any, serializer: Serializer | None, default: Serializer | None) -> Codec:
    chosen = default if serializer is None else check_serializer(serializer)
    if chosen is None:
        return stored_codec(result_type_of(body) if result_type is UNDECLARED else result_type, None)
    if isinstance(chosen, PayloadStore):
        return OffloadingCodec(result_codec(body, result_type, chosen._inner, None), chosen)
    return stored_codec(UNDECLARED, chosen)
