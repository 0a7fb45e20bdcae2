"""Starts executions on a deployed function, or on `durable-execution serve`."""

import asyncio
import threading
from functools import partial
from typing import Any, Self

from ..chains.directory import BaseDirectory
from ..client import DurableClient
from ..client.arguments import function_and_qualifier, function_of
from ..client.calls import Calls, boto_client
from ..client.client import calls_of
from ..client.logs import log_lines, logs_endpoint
from ..client.state import Wire
from ..durations import Duration, to_seconds
from ..serialization import UNDECLARED, external_codec
from .cloud_execution import CloudExecution, in_thread


class CloudRunner:
    """Has `LocalRunner`'s calls, in real time. Each raises `TimeoutError` if it takes longer than `timeout`.

    `function` is a name or an ARN, and runs `$LATEST` unless it has a version or alias. Pass boto3 clients, or the
    settings to make them with. `log_group` is needed only if the function does not log to its default group.
    """

    def __init__(
        self,
        function: str,
        *,
        client: Any = None,
        endpoint_url: str | None = None,
        profile: str | None = None,
        region: str | None = None,
        result_type: Any = UNDECLARED,
        timeout: Duration = 120,
        logs_client: Any = None,
        log_group: str | None = None,
        directory: BaseDirectory | None = None,
    ) -> None:
        if callable(function):
            raise TypeError("CloudRunner takes a deployed function's name or ARN. To run a handler, use LocalRunner.")
        function_and_qualifier(function)
        self._function = function
        self._timeout = to_seconds(timeout, "timeout=")
        self._result_codec = external_codec(result_type, None)
        self._profile = profile
        self._log_group = log_group
        # Making a boto3 client reads files and may fetch credentials, so it is left to a thread.
        self._make_client = partial(
            DurableClient, client, endpoint_url=endpoint_url, profile=profile, region=region, directory=directory
        )
        self._client = None if client is None else self._make_client()
        self._logs_client = logs_client
        self._lock = threading.Lock()
        self._started: list[str] = []
        self._executions: dict[str, CloudExecution] = {}

    async def run(self, payload: Any = None, *, name: str | None = None) -> CloudExecution:
        """Runs an execution to its end. A failed execution is returned too: see its `status` and `error`."""
        return await (await self._create(payload, name)).wait()

    async def start(self, payload: Any = None, *, name: str | None = None) -> CloudExecution:
        """Starts an execution, and returns once it has ended or is waiting for something."""
        return await (await self._create(payload, name))._settle()

    async def close(self) -> None:
        """Stops this runner's executions that are still open, which could otherwise stay so for a year."""
        await asyncio.gather(*(in_thread(self._stop_if_open, arn) for arn in set(self._started)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _create(self, payload: Any, name: str | None) -> CloudExecution:
        try:
            async with asyncio.timeout(self._timeout):
                client, arn = await in_thread(self._start, payload, name)
        except TimeoutError:
            raise TimeoutError(f"Waited {self._timeout:g} s for the service to start {self._function}.") from None
        execution = CloudExecution(client, arn, self._result_codec, self._timeout, self._read_logs)
        self._executions[arn] = execution
        return await execution._appear()

    def _start(self, payload: Any, name: str | None) -> tuple[DurableClient, str]:
        client = self._connect()
        arn = client.start(self._function, payload, name=name)
        self._started.append(arn)  # here, so that close() knows of it even if the caller was cancelled
        return client, arn

    def _stop_if_open(self, arn: str) -> None:
        execution, client = self._executions.get(arn), self._connect()
        if (execution is None or not execution._ended()) and client.describe(arn).ended_at is None:
            client.stop(arn, "The test's CloudRunner was closed.")

    def _connect(self) -> DurableClient:
        with self._lock:
            self._client = self._client or self._make_client()
            return self._client

    def _read_logs(self, arn: str, started_at: float) -> list[Wire]:
        beside = calls_of(self._connect()).client
        with self._lock:
            self._logs_client = self._logs_client or boto_client(
                "logs", endpoint_url=logs_endpoint(beside), profile=self._profile, region=beside.meta.region_name
            )
        return log_lines(
            Calls(self._logs_client), self._log_group or f"/aws/lambda/{function_of(arn)}", arn, started_at
        )
