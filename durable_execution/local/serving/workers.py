"""Runs functions in reused worker processes, as Lambda runs them in sandboxes."""

from __future__ import annotations

import asyncio
import codecs
import json
import os
import signal
import socket
import sys
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from durable_execution.local.names import REGION
from durable_execution.local.records import ErrorObject, error_object
from durable_execution.local.serving.functions import PUBLISHED_VERSION, Function, unqualified_arn

INIT_SECONDS = 10
"""What Lambda allows for importing the handler, on top of the function's timeout."""
LINE_CHARACTERS = 256 * 1024
"""A longer line of output is split."""

_PIPE_BYTES = 1024 * 1024  # no less than a pipe holds, so that one read empties it
_SCRIPT = Path(__file__).with_name("worker.py")

OnLog = Callable[[str, str, str], None]
"""Takes a function's name, a request id and one line, without its line break."""


@dataclass(frozen=True)
class Outcome:
    result: bytes | None = None
    error: ErrorObject | None = None


class WorkerPool:
    def __init__(self, endpoint_url: str, max_workers: int, on_log: OnLog) -> None:
        if max_workers < 1:
            raise ValueError(f"max_workers must be at least 1, not {max_workers}.")
        self._endpoint_url = endpoint_url
        self._max_workers = max_workers
        self._on_log = on_log
        self._slots = asyncio.Semaphore(max_workers)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []  # the longest idle first
        self._closed = False

    @asynccontextmanager
    async def reserve(self, function: Function) -> AsyncIterator[Worker]:
        """Waits for a free worker. Callers are served in order."""
        async with self._slots:
            if self._closed:
                raise RuntimeError("The worker pool is closed.")
            worker = self._take(function)
            try:
                yield worker
            finally:
                self._idle.append(worker)

    async def close(self) -> None:
        """Kills every process. A call in flight ends with Runtime.ExitError, so cancel those first."""
        self._closed = True
        await asyncio.gather(*(worker.close() for worker in self._workers))

    def _take(self, function: Function) -> Worker:
        warm = [worker for worker in self._idle if worker.function == function]
        if not warm and len(self._workers) < self._max_workers:
            self._workers.append(Worker(function, self._endpoint_url, self._on_log))
            return self._workers[-1]
        worker = warm[-1] if warm else self._idle[0]
        self._idle.remove(worker)
        worker.function = function
        return worker


class Worker:
    """One place in the pool. It holds at most one process, and replaces it when need be."""

    def __init__(self, function: Function, endpoint_url: str, on_log: OnLog) -> None:
        self.function = function
        self._endpoint_url = endpoint_url
        self._on_log = on_log
        self._process: _Process | None = None
        self._replacing = asyncio.Lock()
        self._closed = False

    async def invoke(
        self, event: bytes, *, request_id: str, qualifier: str | None = None, tenant_id: str | None = None
    ) -> Outcome:
        """Calls the handler once. Cancelling this kills the process."""
        try:
            process = await self._usable_process()
        except OSError as error:
            return _failure("Runtime.InvalidEntrypoint", request_id, f"The worker could not start: {error}")
        try:
            return await process.call(event, request_id, qualifier, tenant_id)
        except TimeoutError:
            await process.stop()
            return _failure("Sandbox.Timedout", request_id, f"Task timed out after {self.function.timeout:.2f} seconds")
        except (EOFError, ConnectionError):
            return _failure("Runtime.ExitError", request_id, _exit_reason(await process.stop()))
        except BaseException:
            await process.stop()
            raise

    async def close(self) -> None:
        self._closed = True
        async with self._replacing:
            if self._process:
                await self._process.stop()

    async def _usable_process(self) -> _Process:
        async with self._replacing:
            if self._closed:
                raise RuntimeError("The worker pool is closed.")
            if self._process:
                if self._process.can_run(self.function):
                    return self._process
                await self._process.stop()
            self._process = await _Process.start(self.function, self._endpoint_url, self._on_log)
            return self._process


class _Process:
    """A running `worker.py`."""

    @classmethod
    async def start(cls, function: Function, endpoint_url: str, on_log: OnLog) -> _Process:
        started_ns = time.time_ns()
        with ExitStack() as ours, ExitStack() as theirs:
            channel, their_channel = socket.socketpair()
            ours.enter_context(channel)
            theirs.enter_context(their_channel)
            their_lifeline, _ = _pipe(reader=theirs, writer=ours)
            output, their_output = _pipe(reader=ours, writer=theirs)
            reader, writer = await asyncio.open_connection(sock=channel, limit=_PIPE_BYTES * 16)
            ours.callback(writer.transport.abort)
            descriptors = (their_channel.fileno(), their_lifeline)
            child = await asyncio.create_subprocess_exec(
                # -P keeps the script's folder off sys.path, where it would shadow the function's modules.
                *(sys.executable, "-u", "-P", _SCRIPT, function.handler, *map(str, descriptors)),
                cwd=function.code_dir,
                env=_environment(function, endpoint_url),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=descriptors,
                start_new_session=True,  # so that its children can be killed with it, and Ctrl-C passes it by
            )
            log = _Log(output, function.name, on_log)
            ours.callback(log.close)
            return cls(function, child, reader, writer, log, ours.pop_all(), started_ns)

    def __init__(
        self,
        function: Function,
        child: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        log: _Log,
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
        self._killed = False
        self._ended = asyncio.create_task(self._clean_up_after_exit(resources))

    def can_run(self, function: Function) -> bool:
        edited = [path for path in self._sources if _changed_since(path, self._started_ns)]
        for path in edited:
            # Python trusts its cache if the size and the whole second of the last change are the same.
            with suppress(OSError):
                os.unlink(cache_from_source(path))
        return function == self._function and not (edited or self._killed)

    async def call(self, event: bytes, request_id: str, qualifier: str | None, tenant_id: str | None) -> Outcome:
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
            "version": _version(qualifier or "$LATEST"),
            "tenant_id": tenant_id,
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
        if not self._killed:  # only once: the id may be another process's later
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a group of zombies
                os.killpg(self._child.pid, signal.SIGKILL)

    async def _clean_up_after_exit(self, resources: ExitStack) -> int:
        with resources:
            try:
                status = await self._child.wait()
            finally:
                self._kill()  # what the handler started
        return status


class _Log:
    """Turns a process's stdout and stderr into lines."""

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


def _environment(function: Function, endpoint_url: str) -> dict[str, str]:
    """The server's variables without its AWS identity, then the function's own, then those that Lambda reserves."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") or name.startswith("AWS_ENDPOINT_URL")
    }
    if search_path := inherited.get("PYTHONPATH"):  # the worker has another working directory
        inherited["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    chosen = {
        # Calls to other services come here too and are refused, unless the developer names an endpoint for them.
        "AWS_ENDPOINT_URL": endpoint_url,
        **inherited,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "TZ": "UTC",
        **function.environment,
    }
    unproxied = ",".join(
        filter(None, [chosen.get("no_proxy", chosen.get("NO_PROXY")), urlsplit(endpoint_url).hostname])
    )
    if unproxied.startswith("*,"):  # the wildcard only counts when it stands alone
        unproxied = "*"
    return {
        **chosen,
        "no_proxy": unproxied,
        "NO_PROXY": unproxied,
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL_LAMBDA": endpoint_url,
        "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": endpoint_url,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EXECUTION_ENV": f"AWS_Lambda_python{sys.version_info.major}.{sys.version_info.minor}",
        "AWS_LAMBDA_FUNCTION_NAME": function.name,
        "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mb),
        "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{function.name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": time.strftime("%Y/%m/%d/[$LATEST]", time.gmtime()) + uuid.uuid4().hex,
        "LAMBDA_TASK_ROOT": str(function.code_dir),
        "_HANDLER": function.handler,
    }


def _pipe(*, reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end


def _changed_since(path: str, moment_ns: int) -> bool:
    try:
        return os.stat(path).st_ctime_ns >= moment_ns  # unlike mtime, it also moves when an old copy is put back
    except OSError:
        return True


def _version(qualifier: str) -> str:
    return qualifier if qualifier.isdigit() or qualifier.startswith("$") else PUBLISHED_VERSION


def _exit_reason(status: int) -> str:
    if status == 0:
        return "Runtime exited without providing a reason"
    if status > 0:
        return f"Runtime exited with error: exit status {status}"
    return f"Runtime exited with error: signal: {str(signal.strsignal(-status)).lower()}"


def _failure(error_type: str, request_id: str, message: str) -> Outcome:
    return Outcome(error=error_object(error_type, f"RequestId: {request_id} Error: {message}"))
