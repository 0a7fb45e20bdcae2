"""`ctx.publish`: keeps the latest value in history."""

import json
from typing import Any

from ...protocol import messages, raw_json
from ...protocol.ids import short_digest
from ...protocol.kinds import PUBLISH
from ...protocol.limits import PAYLOAD_BYTES
from ...runtime import Context, Kernel
from ...serialization.json_text import dump


class Publisher:
    """A replay repeats every call, and once it has caught up, the last one is stored if its value is new.

    But a replay skips a finished child context, whose value may be the latest. So a child's record says how many calls
    each context had made by then, and those calls no longer count.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        records = [record for record in kernel.records() if record.subtype == PUBLISH]
        last = raw_json.members(records[-1].result) if records else {}
        self.count = len(records)
        self.stored = last.get("value", kernel.envelope.published if kernel.envelope else None)
        """The latest value that history has, or will have with the next checkpoint."""
        self._outdated: dict[str, int] = json.loads(last.get("calls", "{}"))
        self._calls: dict[Context, int] = {}
        self._due: tuple[Context, str] | None = None
        self._must_write = False

    @property
    def is_due(self) -> bool:
        return self._due is not None and (self._must_write or self._due[1] != self.stored)

    def publish(self, context: Context, value: Any) -> None:
        kernel = self._kernel
        if not kernel.is_running:  # a `finally` block is being unwound, and will run again
            return
        text = messages.to_json(value, "The published value", messages.PUBLISHED_BYTES)
        if not context.is_writable():
            return
        self._calls[context] = number = self._calls.get(context, 0) + 1
        if not kernel.has_caught_up and number <= self._outdated.get(short_digest(context.path), 0):
            return
        if self._due is None:
            kernel.when_live(self._write)
        elif context is kernel.root:
            self._must_write = False
        elif self._due[0] is not context and self._due[1] != self.stored:
            self._must_write = True  # else the replaced value would come back when this context is skipped
        self._due = context, text

    def _write(self) -> None:
        assert self._due is not None
        (context, text), is_due = self._due, self.is_due
        self._due, self._must_write = None, False
        if not is_due:
            return
        calls = None
        if context is not self._kernel.root:
            self._calls = {each: count for each, count in self._calls.items() if each.is_writable()}
            calls = dump({short_digest(each.path): count for each, count in self._calls.items()})
        try:
            note = messages.within(
                raw_json.compose(value=text, calls=calls), "What so many contexts publish", PAYLOAD_BYTES
            )
        except Exception as error:
            self._kernel.termination.fault(error)
            return
        self._kernel.post_note(f"publish/{self.count}", PUBLISH, note)
        self.stored, self.count = text, self.count + 1
