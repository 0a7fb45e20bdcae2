"""The decorator's options, checked."""

from __future__ import annotations

from typing import NamedTuple

from ..plugins import Plugin
from ..serialization import Serializer


class Options(NamedTuple):
    """Durations are seconds."""

    cancellable: bool
    cancel_grace: float
    suspend_grace: float | None
    deadline_margin: float | None
    serializer: Serializer | None
    log_replays: bool
    plugins: tuple[Plugin, ...]
