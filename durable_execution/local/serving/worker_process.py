"""The server's side of one worker process."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from durable_execution.local.records import ErrorObject
from durable_execution.local.serving.functions import PUBLISHED_VERSION, Function, unqualified_arn
from durable_execution.local.serving.worker_environment import environment
from durable_execution.local.serving.worker_output import OnLog, Output
from durable_execution.protocol.qualifiers import is_alias

INIT_SECONDS = 10
"""What Lambda allows for importing the handler, on top of the function's timeout."""

_HEADER_BYTES = 16 * 1024 * 1024  # it lists the source files of the function
_SCRIPT = str(Path(__file__).with_name("worker.py"))


@dataclass(frozen=True)
class Outcome:
    result: bytes | None = None
    error: ErrorObject | None = None


class Process:
    """A running `worker.py`."""

    @classmethod
    async def start(cls, function: Function, endpoint_url: str, on_log: OnLog) -> Process:
        started_ns = time.time_ns()
        variables = environment(function, endpoint_url)
        with ExitStack() as ours, ExitStack() as theirs:
            channel, their_channel = socket.socketpair()
            ours.enter_context(channel)
            theirs.enter_context(their_channel)
            their_lifeline, _ = _pipe(reader=theirs, writer=ours)
            output, their_output = _pipe(reader=ours, writer=theirs)
            reader, writer = await asyncio.open_connection(sock=channel, limit=_HEADER_BYTES)
            ours.callback(writer.transport.abort)
            descriptors = (their_channel.fileno(), their_lifeline)
            child = await asyncio.create_subprocess_exec(
                # -P keeps the script's folder off sys.path, where it would shadow the function's modules.
                *(sys.executable, "-u", "-P", _SCRIPT, function.handler, *map(str, descriptors)),
                *map(str, (*function.import_path, "--", *function.fallback_path)),
                cwd=function.code_dir,
                env={name: value.encode(errors="surrogateescape") for name, value in variables.items()},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=descriptors,
                start_new_session=True,  # so that its children can be killed with it, and Ctrl-C passes it by
            )
            log = Output(output, function.name, on_log)
            ours.callback(log.close)
            return cls(function, child, reader, writer, log, ours.pop_all(), started_ns)

    def __init__(
        self,
        function: Function,
        child: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        log: Output,
        resources: ExitStack,
        started_ns: int,
    ) -> None:
        self._function = function
        self._child = child
        self._reader = reader
        self._writer = writer
        self._log = log
        self._started_ns = started_ns
        self._sources: list[str] = []
        self._imported = False
        self.killed = False
        self._ended = asyncio.create_task(self._clean_up_after_exit(resources))

    def can_run(self, function: Function) -> bool:
        edited = [path for path in self._sources if _changed_since(path, self._started_ns)]
        for path in edited:
            # Python trusts its cache if the size and the whole second of the last change are the same.
            with suppress(OSError):
                os.unlink(cache_from_source(path))
        return function == self._function and not (edited or self.killed)

    async def call(
        self, event: bytes, request_id: str, qualifier: str | None, tenant_id: str | None, trace_header: str | None
    ) -> Outcome:
        function = self._function
        self._log.request_id = request_id
        if not self._imported:
            loaded = await self._receive(INIT_SECONDS + function.timeout)
            if loaded.error:
                await self.stop()
                return loaded
            self._imported = True
        request = {
            "request_id": request_id,
            "function_arn": unqualified_arn(function.name) + (f":{qualifier}" if qualifier else ""),
            "version": PUBLISHED_VERSION if qualifier and is_alias(qualifier) else qualifier or "$LATEST",
            "tenant_id": tenant_id,
            "trace_header": trace_header,
            "deadline": time.time() + function.timeout,
            "size": len(event),
        }
        self._writer.write(json.dumps(request).encode() + b"\n" + event)
        return await self._receive(function.timeout)

    async def stop(self) -> int:
        """Gives the exit status, once the process is gone and its last line is logged."""
        self._kill()
        return await asyncio.shield(self._ended)

    async def _receive(self, seconds: float) -> Outcome:
        async with asyncio.timeout(seconds):
            header: dict[str, Any] = json.loads(await self._reader.readuntil())
            body = await self._reader.readexactly(header["size"])
        self._sources = header["sources"]
        self._log.flush()
        return Outcome(error=json.loads(body)) if header["failed"] else Outcome(result=body)

    def _kill(self) -> None:
        if not self.killed:  # only once: the id may be another process's later
            self.killed = True
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
                os.killpg(self._child.pid, signal.SIGKILL)

    async def _clean_up_after_exit(self, resources: ExitStack) -> int:
        with resources:
            try:
                status = await self._child.wait()
            finally:
                self._kill()  # what the handler started
        return status


def _pipe(*, reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end


def _changed_since(path: str, moment_ns: int) -> bool:
    try:
        return os.stat(path).st_ctime_ns >= moment_ns  # unlike mtime, it also moves when an old copy is put back
    except NotADirectoryError:  # a module inside an archive
        return False
    except OSError:
        return True
