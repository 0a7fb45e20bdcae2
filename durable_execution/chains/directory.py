"""What a directory keeps for each chain. History is the truth, and this is a cache of it."""

from typing import NamedTuple

from ..protocol.continuations import Origin


class Listing(NamedTuple):
    origin: Origin
    generation: int
    """How many executions came before the current one."""
    revision: int
    """Grows with each change within one execution."""
    arn: str
    slots: dict[int, str]
    """The callback id of each slot that was open."""
    published: str | None
    is_closed: bool
    """Whether no more slots will open."""


class BaseDirectory:
    """Its calls block, and may raise anything. `integrations.dynamodb.Directory` is the one that users make."""

    def _find(self, function: str, name: str) -> Listing | None:
        """The chain whose first execution had this name. `function` is a bare name."""
        raise NotImplementedError

    def _origin_of(self, arn: str) -> Origin | None:
        """The first execution of the chain that a successor is in."""
        raise NotImplementedError

    def _store(self, listing: Listing, *, is_new: bool) -> None:
        """Keeps the listing, unless it has a later one. For a new successor, it also keeps which chain that is in."""
        raise NotImplementedError


def check_directory(directory: object) -> BaseDirectory | None:
    if directory is not None and not isinstance(directory, BaseDirectory):
        raise TypeError(
            f"directory= got {type(directory).__name__}. Pass durable_execution.integrations.dynamodb.Directory(table)."
        )
    return directory
