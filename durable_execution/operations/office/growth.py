"""`ctx.should_continue_as_new`: watches how long history has grown.

A replay is not shown what finished contexts held, so it cannot count to the same point as the first run did. The
answer therefore changes with an event of its own, and what such contexts held is tallied in notes.
"""

import json
from collections.abc import Iterable
from functools import partial

from ...protocol.kinds import HISTORY_FULL, TALLY
from ...protocol.limits import KB, MB
from ...protocol.records import OUTCOMES, Record
from ...runtime import Call, Kernel, Scope, usage
from ...serialization.json_text import dump
from ..errands import Fact

_BYTES = 8 * MB
_WORTH_A_TALLY = 10, 64 * KB
"""Fewer operations and bytes than this go uncounted, as a tally is an operation too."""


class Growth:
    def __init__(self, kernel: Kernel, scope: Scope) -> None:
        self._kernel, self._scope = kernel, scope
        self._is_watching = False
        self._full: Fact | None = None
        self._sizes: dict[str, tuple[int, int]] = {}
        self._children: dict[str, list[str]] = {}
        self._operations = self._bytes = self._tallies = 0
        self._hidden = 0, 0
        if HISTORY_FULL in kernel.stored_subtypes:
            self._declare_full()

    def is_enough(self, now_ms: int) -> bool:
        kernel = self._kernel
        if self._full is None and not self._is_watching:
            self._is_watching = True
            for tally in (json.loads(record.result) for record in kernel.records() if record.subtype == TALLY):
                self._operations += tally["operations"]
                self._bytes += tally["bytes"]
                self._tallies += 1
            self._count(list(kernel.records()))
            kernel.on_change(self._count)
        is_old = now_ms - kernel.started_ms >= 1000 * kernel.options.continue_after_age
        return is_old or (self._full is not None and self._full.settled)

    def _count(self, records: Iterable[Record]) -> None:
        if self._full is not None:
            return
        for record in records:
            if record.id not in self._sizes and record.parent_id is not None:
                self._children.setdefault(record.parent_id, []).append(record.id)
            before, now = self._sizes.get(record.id, (0, 0)), usage([record])
            self._sizes[record.id] = now
            self._operations += now[0] - before[0]
            self._bytes += now[1] - before[1]
        for record in records:
            if record.type == "CONTEXT" and record.status in OUTCOMES and not record.replay_children:
                self._hide_under(record.id)
        if self._operations >= self._kernel.options.continue_after_operations or self._bytes >= _BYTES:
            self._declare_full()
        elif any(hidden >= enough for hidden, enough in zip(self._hidden, _WORTH_A_TALLY, strict=True)):
            note = dump({"operations": self._hidden[0], "bytes": self._hidden[1]})
            self._kernel.when_live(partial(self._kernel.post_note, f"tally/{self._tallies}", TALLY, note))
            self._hidden, self._tallies = (0, 0), self._tallies + 1

    def _hide_under(self, context_id: str) -> None:
        hidden = self._children.pop(context_id, [])
        for each in hidden:
            hidden += self._children.pop(each, ())
            self._hidden = self._hidden[0] + self._sizes[each][0], self._hidden[1] + self._sizes[each][1]

    def _declare_full(self) -> None:
        self._full = Fact(Call.at(self._kernel, self._scope, "history-full"), HISTORY_FULL, "null")
        self._full.stand_by()
