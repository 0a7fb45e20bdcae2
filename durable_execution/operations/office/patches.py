"""`ctx.patched`: tells the executions that have gone past a change of code from those that have not."""

import json

from ...protocol.kinds import PATCH
from ...runtime import Context, Kernel
from ...serialization.json_text import dump
from .mailbox import Mailbox

_NAME_CHARACTERS = 256


class Patches:
    """The answer is stored before anything that follows from it. So later records without it are the old code's."""

    def __init__(self, kernel: Kernel, mailbox: Mailbox) -> None:
        self._kernel, self._mailbox = kernel, mailbox
        self._answers: dict[str, bool] = {}

    def is_patched(self, context: Context, name: str) -> bool:
        if not isinstance(name, str) or not 0 < len(name) <= _NAME_CHARACTERS:
            raise ValueError(f"ctx.patched() takes a name of 1 to {_NAME_CHARACTERS} characters, not {name!r:.300}.")
        kernel, path = self._kernel, f"patch/{name}"
        note = kernel.note(path)
        if note is not None and _ended_before(context, note.start_ms):  # its body is run again only to be checked
            return False
        if name not in self._answers:
            if note is not None:
                self._answers[name] = json.loads(note.result)["patched"]
            else:
                self._answers[name] = not (
                    not context.is_writable() or kernel.has_more_since(context.now_ms()) or self._mailbox.was_passed()
                )
                kernel.write_note(kernel.root, path, PATCH, dump({"name": name, "patched": self._answers[name]}))
        return self._answers[name]


def _ended_before(context: Context, epoch_ms: int) -> bool:
    finished = (each.owner.record for each in context.lineage() if each.sealed and each.owner is not None)
    return any(record is not None and record.end_ms < epoch_ms for record in finished)
