"""How a check is declared."""

from collections.abc import Callable
from dataclasses import dataclass

from ..probe import Probe

Run = Callable[[Probe], str]
"""Called in each invocation, until it returns what it saw or raises `Broken` or `Unchecked`."""


@dataclass(frozen=True)
class Check:
    name: str
    assumption: str
    needed_by: str
    run: Run
    child: Run | None
    """What a second execution does, if the check starts one."""


class Topic:
    def __init__(self) -> None:
        self.all: list[Check] = []

    def add(self, assumption: str, *, needed_by: str, child: Run | None = None) -> Callable[[Run], Run]:
        def declare(run: Run) -> Run:
            self.all.append(Check(run.__name__.replace("_", "-"), assumption, needed_by, run, child))
            return run

        return declare
