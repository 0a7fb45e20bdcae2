"""Where `run --save-history` writes."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..protocol.events import Event
from .common import CliError


class HistoryFile:
    """Checked when it is made, before any step runs. A file that is there gives way only to a whole new one."""

    def __init__(self, given: str, input_file: str | None) -> None:
        self._given = given
        self._path = path = Path(os.path.realpath(given))  # now, as the handler may change the current folder
        with self._draft() as draft:
            self.existed = path.exists()
            if given == "-" or given.endswith(os.sep) or (self.existed and not path.is_file()):
                raise self._refusal("It is not a regular file")
            if self.existed and (path.suffix == ".py" or (input_file and os.path.realpath(input_file) == str(path))):
                raise self._refusal("It holds your code or input")
            if self.existed:
                path.open("ab").close()
            draft.touch(exist_ok=False)

    def save(self, events: list[Event]) -> None:
        with self._draft() as draft:
            with draft.open("x", encoding="utf-8") as file:
                if self._path.exists():
                    shutil.copymode(self._path, draft)
                print(json.dumps({"Events": events}, indent=2), file=file, flush=True)
                os.fsync(file.fileno())
            draft.replace(self._path)

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self._path.parent / f".history-{uuid.uuid4().hex}.tmp"
        try:
            yield draft
        except OSError as error:
            raise self._refusal(str(error.strerror)) from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _refusal(self, cause: str) -> CliError:
        return CliError(f"The history cannot be saved to {self._given}: {cause}. Give --save-history another path.")
