"""Names classes, and finds them again among those already loaded. Nothing here imports or runs user code."""

import sys
import weakref
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

_STAND_IN = "__durable_stand_in__"

# For classes that their name does not lead to, such as those defined in a function:
# the one last used, and its newest namesake at that time.
_unlisted: dict[str, tuple[weakref.ref[type], weakref.ref[type]]] = {}


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def remember(cls: type) -> str:
    """Gives the name under which `find_class` finds this class."""
    name = name_of(cls)
    if _listed(name) is cls:
        _unlisted.pop(name, None)
    elif not is_stand_in(cls):
        _unlisted[name] = (weakref.ref(cls), weakref.ref(_newest_namesake(cls)))
    return name


def find_class(name: str, root: type) -> type[Any] | None:
    """The loaded subclass of `root` that has this name."""
    found = _last_used(name) or _listed(name)
    if found is None and (matches := named(name, descendants(root))):
        found = _newest_namesake(matches[-1])
        remember(found)
    return found if found is not None and root in found.__mro__ else None


def named(name: str, classes: Iterable[type]) -> list[type]:
    qualname = name.partition(":")[2]
    return [cls for cls in classes if cls.__qualname__ == qualname and name_of(cls) == name and not is_stand_in(cls)]


def stand_in(bases: tuple[type, ...], **attributes: object) -> type[Any]:
    """A subclass that goes by its first base's name, and that lookups pass over."""
    first = bases[0]
    identity = {"__module__": first.__module__, "__qualname__": first.__qualname__, _STAND_IN: True}
    return type(first.__name__, bases, identity | attributes)


def is_stand_in(cls: type) -> bool:
    return _STAND_IN in vars(cls)


def _listed(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        if not issubclass(type(found), (ModuleType, type)):
            return None
        # Not getattr(): a module's __getattr__, or a lazy module's __getattribute__, may import.
        namespace = vars(found) if issubclass(type(found), type) else object.__getattribute__(found, "__dict__")
        found = namespace.get(part)
    return found if issubclass(type(found), type) else None  # type: ignore[return-value]


def _last_used(name: str) -> type | None:
    entry = _unlisted.get(name)
    if entry is None or (cls := entry[0]()) is None:
        return None
    # A class defined in a handler is defined again by each invocation, whose `except` knows only the new one.
    newest = _newest_namesake(cls)
    return cls if newest is entry[1]() else newest


def _newest_namesake(cls: type) -> type:
    siblings: list[type] = type.__subclasses__(cls.__bases__[0]) if cls.__bases__ else []  # in order of definition
    return (named(name_of(cls), siblings) or [cls])[-1]


def descendants(root: type) -> Iterator[type]:
    seen = {id(root)}
    queue = [root]
    for cls in queue:
        yield cls
        child: type
        for child in type.__subclasses__(cls):
            if id(child) not in seen:
                seen.add(id(child))
                queue.append(child)
