"""What an invocation takes from the world around it."""

from __future__ import annotations

import asyncio
import selectors
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..protocol.transport import Transport

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .bodies import Body
    from .invocation import Invocation
    from .loop import WorkflowLoop
    from .operation import Operation

HOST_ATTRIBUTE = "_durable_execution_host"
"""The local runner hands its host over on the Lambda context, which passes through any middleware."""


class Host:
    """Real time and real calls. The local runner substitutes its own."""

    observed = True
    """Whether plugins run. A check against a saved history must emit no spans or metrics."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._executor: Executor | None = None

    def monotonic(self) -> float:
        return time.monotonic()

    def epoch_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def selector(self, loop: WorkflowLoop) -> selectors.BaseSelector:
        return selectors.DefaultSelector()

    def watch(self, invocation: Invocation) -> None:
        """Called when history is loaded, before any workflow code."""

    def on_operation(self, operation: Operation) -> None:
        """Called as workflow code creates an operation, before it is checked against history."""

    def body_for(self, operation: Operation, body: Body) -> Body:
        """What an attempt runs."""
        return body

    async def call(self, request: Callable[[], dict[str, Any]], *, alone: bool) -> dict[str, Any]:
        """Makes a blocking call. With nothing else to run (`alone`), a thread would only add latency."""
        if alone:
            return request()
        if self._executor is None:
            from concurrent.futures import ThreadPoolExecutor

            self._executor = ThreadPoolExecutor(1, "durable-checkpoint")
        return await asyncio.wrap_future(self._executor.submit(request))

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
