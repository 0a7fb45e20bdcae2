"""What a handler returns to go on in a new execution."""

import operator
from collections.abc import Callable
from functools import reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin

from ..serialization import UNDECLARED, Codec, external_codec, result_type_of
from ..serialization.signatures import Presumed


class Continuation:
    """Made by `ctx.continue_as_new()`. It does nothing unless the handler returns it."""

    def __init__(self, input: str, alias: str | None) -> None:
        self._input, self._alias = input, alias

    def __repr__(self) -> str:
        return "<Continuation>"


def result_codec_of(workflow: Callable[..., Any]) -> Codec:
    """A handler may declare `Result | Continuation`, but only a `Result` is ever written."""
    declared = result_type_of(workflow)
    if type(declared) is Presumed:
        return external_codec(Presumed(_without_continuation(declared.declared)), None)
    return external_codec(_without_continuation(declared), None)


def _without_continuation(declared: Any) -> Any:
    if get_origin(declared) in (Union, UnionType) and Continuation in get_args(declared):
        return reduce(operator.or_, (member for member in get_args(declared) if member is not Continuation))
    return UNDECLARED if declared is Continuation else declared
