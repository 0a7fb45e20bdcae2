"""What is wrong with a value, and where inside it."""

from __future__ import annotations

from typing import Any

from durable_execution.errors import StepError

# Fixed, so that what can be stored does not depend on how deep the caller's stack happens to be.
MAX_DEPTH = 100
_PATH_PARTS = 8


class ValueFault(Exception):
    """Raised at the offending part. Each container adds its own step to the path on the way out."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.is_too_deep = False
        self._steps: list[str] = []

    def at_item(self, key: object) -> None:
        self._steps.append(f"[{clip(safe_repr(key), 40)}]")

    def at_field(self, name: str) -> None:
        self._steps.append(f".{name}")

    @property
    def has_path(self) -> bool:
        return bool(self._steps)

    def __str__(self) -> str:
        path = "".join(self._steps[::-1][:_PATH_PARTS]) + ("..." if len(self._steps) > _PATH_PARTS else "")
        return f"at value{path}, {self.problem}" if path else self.problem


def too_deep() -> ValueFault:
    fault = ValueFault(f"it contains itself or is nested more than {MAX_DEPTH} deep", "Break the cycle, or flatten it.")
    fault.is_too_deep = True
    return fault


def v1_fault(cls: type) -> ValueFault:
    fix = "Derive it from pydantic.BaseModel, convert it with .dict(), or pass serializer=."
    return ValueFault(f"{cls.__qualname__} is a pydantic.v1 model, and only those of pydantic 2 are supported", fix)


def type_name(declared: object) -> str:
    if declared is type(None):
        return "None"
    return declared.__name__ if isinstance(declared, type) else clip(safe_repr(declared).replace("typing.", ""), 200)


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: max(characters - 3, 0)] + "..."


def safe_str(value: object) -> str:
    try:
        return str.__str__(str(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def safe_repr(value: object) -> str:
    try:
        return str.__str__(repr(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def args_of(error: BaseException) -> tuple[Any, ...]:
    """Its real arguments, even if its class has made `args` something else."""
    args: tuple[Any, ...] = vars(BaseException)["args"].__get__(error)
    return args


def error_name(error: BaseException) -> str:
    """The name of its class, or of the class that a `StepError` stands for."""
    stands_for = error.error_type if type(error) is StepError else None
    return stands_for or type(error).__name__
