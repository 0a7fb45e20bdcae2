"""Finds the classes behind `client.exceptions.NoSuchKey`, which botocore makes on first use, for each session."""

import gc
import sys
import weakref
from typing import Any

from durable_execution.serialization.classes import named, stand_in

_visited: weakref.WeakSet[type] = weakref.WeakSet()


def owns(name: str) -> bool:
    return name.startswith("botocore.errorfactory:") and "botocore.client" in sys.modules


def find(name: str) -> type[Any] | None:
    """Services and sessions each have their own class of one name. The result is caught by any of them."""
    client_module = sys.modules["botocore.client"]
    _make_error_classes(client_module.BaseClient)
    classes = named(name, client_module.ClientError.__subclasses__())
    if len(classes) > 1:
        return stand_in(tuple(classes))
    return classes[0] if classes else None


def _make_error_classes(base_client: Any) -> None:
    # On a cold replay no call has failed yet, so the class would first be made by the workflow's
    # `except client.exceptions.NoSuchKey`, too late to match. Each client has a class of its own,
    # and only the collector can get from that to the client.
    if fresh := [cls for cls in base_client.__subclasses__() if cls not in _visited]:
        for holder in gc.get_referrers(*fresh):
            if base_client in type(holder).__mro__:
                holder.exceptions  # noqa: B018
        _visited.update(fresh)
