"""The clock, the network and the warnings of the machine that an invocation runs on."""

from __future__ import annotations

import asyncio
import contextlib
import os
import selectors
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from ..errors import DeterminismWarning
from ..protocol.transport import Transport
from .loop.queues import QueueLoop

if TYPE_CHECKING:
    from ..chains.directory import BaseDirectory
    from ..protocol.port import Port


def emit_warning(warning: DeterminismWarning) -> None:
    warnings.warn_explicit(warning, DeterminismWarning, warning.file, warning.line)


class Machine:
    """Real time and real calls. The local runner replaces them, in its subclass of `Host`."""

    observed = True
    """Whether plugins run. A check against a saved history must emit no spans or metrics."""
    writes = True
    """Whether checkpoints reach a service."""
    on_workflow: Callable[[bool], None] | None = None
    """Called on the loop's thread with True before each stretch of workflow code, and with False after it."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._executor: Executor | None = None

    def monotonic(self) -> float:
        return time.monotonic()

    def epoch_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def trace_header(self) -> str | None:
        return os.environ.get("_X_AMZN_TRACE_ID") or None

    def selector(self, loop: QueueLoop) -> selectors.BaseSelector:
        return selectors.DefaultSelector()

    def warn(self, warning: DeterminismWarning) -> None:
        """Reports what the runtime has noticed, and logged already. It must not raise into workflow code."""
        with contextlib.suppress(DeterminismWarning):  # as under `-W error`
            emit_warning(warning)

    def has_a_spy(self, args: Sequence[Any]) -> bool:
        """Whether one of a call's arguments is a test's record of what ran, which is bound to differ on replay."""
        return False

    async def call(self, request: Callable[[], dict[str, Any]], *, alone: bool) -> dict[str, Any]:
        """Makes a blocking call. With nothing else to run (`alone`), a thread would only add latency."""
        if alone:
            return request()
        if self._executor is None:
            from concurrent.futures import ThreadPoolExecutor

            self._executor = ThreadPoolExecutor(1, "durable-checkpoint")
        return await asyncio.wrap_future(self._executor.submit(request))

    def port(self, client: Any) -> Port:
        """The way to other executions. `client` is the decorator's."""
        from ..protocol.lambda_port import LambdaPort

        return LambdaPort(client)

    def directory(self, given: BaseDirectory | None) -> BaseDirectory | None:
        """The directory to keep up, if the decorator has this one."""
        return given

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
