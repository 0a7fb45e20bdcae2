"""What takes the place of a part of an error that was not stored."""

from __future__ import annotations

from typing import Any, NoReturn

from durable_execution.errors import SerializationError


class NotStored:
    """Raises when it is used in any way but printing, where None would pass for the real value."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name} was not stored>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # copy, pickle and their like probe for these
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise SerializationError(
            f"This error was rebuilt from history, and its {self._name} was not stored, or its class is not loaded. "
            "Read it inside the step, and return or raise what the workflow needs."
        )

    __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __call__ = __int__ = __float__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse


def guards(cls: type[Exception], message: str) -> dict[str, Any]:
    """The methods of a subclass of `cls` on which reading an attribute that was not stored raises."""

    def read(self: Exception, name: str) -> Any:
        value = cls.__getattribute__(self, name)
        if type(value) is NotStored:
            value._refuse()
        return value

    def show(self: Exception) -> str:
        try:
            return cls.__repr__(self)
        except SerializationError:
            return f"{cls.__name__}({message!r})"

    return {"__getattribute__": read, "__repr__": show}
