"""Turns a worker's stdout and stderr into lines."""

import asyncio
import codecs
import os
from collections.abc import Callable

LINE_CHARACTERS = 256 * 1024
"""A longer line of output is split."""

_PIPE_BYTES = 1024 * 1024  # no less than a pipe holds, so that one read empties it

OnLog = Callable[[str, str, str], None]
"""Takes a function's name, a request id and one line, without its line break."""


class Output:
    def __init__(self, pipe: int, function_name: str, on_log: OnLog) -> None:
        self.request_id = ""
        self._pipe: int | None = pipe
        self._function_name = function_name
        self._on_log = on_log
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def flush(self) -> None:
        """Hands on all that has been written so far, with or without a line break."""
        self._read()
        line, self._unfinished = self._unfinished + self._decoder.decode(b"", final=True), ""
        if line:
            self._emit(line)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._stop_reading()

    def _read(self) -> None:
        if self._pipe is None:
            return
        try:
            data = os.read(self._pipe, _PIPE_BYTES)
        except BlockingIOError:
            return
        if not data:
            self._stop_reading()
        *lines, rest = (self._unfinished + self._decoder.decode(data)).split("\n")
        while len(rest) > LINE_CHARACTERS:
            lines.append(rest[:LINE_CHARACTERS])
            rest = rest[LINE_CHARACTERS:]
        self._unfinished = rest
        for line in lines:
            self._emit(line.removesuffix("\r"))

    def _emit(self, line: str) -> None:
        for start in range(0, len(line) or 1, LINE_CHARACTERS):
            self._on_log(self._function_name, self.request_id, line[start : start + LINE_CHARACTERS])

    def _stop_reading(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            self._pipe = None
