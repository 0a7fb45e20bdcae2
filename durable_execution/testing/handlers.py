"""Tells apart and names the functions that a runner is given."""

import re
from collections.abc import Callable
from typing import Any

from ..handler import DURABLE_MARK
from ..runtime import Options

Handler = Callable[..., Any]


def is_durable(handler: object) -> bool:
    return callable(handler) and isinstance(getattr(handler, DURABLE_MARK, None), Options)


def require_durable(handler: object, user: str) -> None:
    if not is_durable(handler):
        raise TypeError(f"{user} needs a handler decorated with @durable_execution, not {handler!r}.")


def bare_name(function: str) -> str:
    """Without an ARN's prefix, and without a version or alias."""
    return re.sub(r"^.*:function:", "", function).partition(":")[0]
