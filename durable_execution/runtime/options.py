"""The decorator's options, checked."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ..serialization import Serializer

if TYPE_CHECKING:
    from ..plugins import Plugin


class Options(NamedTuple):
    """Durations are seconds."""

    cancellable: bool
    cancel_grace: float
    suspend_grace: float | None
    deadline_margin: float | None
    serializer: Serializer | None
    log_replays: bool
    plugins: tuple[Plugin, ...]
