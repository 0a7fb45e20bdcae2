"""A host that has its invocation's workflow code watched."""

from collections.abc import Coroutine, Sequence
from typing import Any

from ...errors import DeterminismWarning
from ...protocol.fingerprints import spell
from ...protocol.transport import Transport
from ...runtime import Body, Host, Kernel, Operation, failure
from . import hooks
from .collector import Collector
from .unawaited import Unawaited

_UNCHANGING = frozenset({str, int, float, bool, type(None)})


class GuardedHost(Host):
    """Sends the guard's warnings, and the runtime's own, to a collector."""

    _watched: Kernel | None = None
    _needs_profiling = _has_record = False

    def __init__(self, transport: Transport, handler: object, collector: Collector) -> None:
        super().__init__(transport)
        self.on_workflow = self._on_workflow
        self._guarded_handler = handler
        self._collector = collector
        self._unawaited = Unawaited(self.warn)
        self._lent: dict[int, tuple[object, str]] = {}
        """What bodies were given, and how it was then."""

    def watch(self, kernel: Kernel) -> None:
        self._watched = kernel
        self._needs_profiling = hooks.attach(kernel, self, self._guarded_handler)

    def _on_workflow(self, running: bool) -> None:
        if self._needs_profiling:
            hooks.set_profiling(running)
        if not running:
            self._unawaited.check_new()

    def body_for(self, operation: Operation, body: Body) -> Body:
        for arg in body.args:
            if type(arg) not in _UNCHANGING and id(arg) not in self._lent:
                self._lent[id(arg)] = arg, spell(arg)
        if self._needs_profiling and body.blocking and body.interrupt:
            return body._replace(function=hooks.unprofiled_beside(body.function))
        return body

    def has_a_spy(self, args: Sequence[Any]) -> bool:
        return any(id(arg) in self._collector.spies for arg in args)

    def on_awaitable(self, awaitable: Coroutine[Any, Any, Any], call: str) -> None:
        self._unawaited.add(awaitable, call, was_awaited_before=self._has_record)
        self._has_record = False

    def on_operation(self, operation: Operation) -> None:
        self._has_record = operation.record is not None

    def on_termination(self) -> None:
        if self._watched is not None:
            self._unawaited.check_all(self._watched.token.loop, succeeded=_status(self._watched) == "SUCCEEDED")

    def warn(self, warning: DeterminismWarning) -> None:
        if (place := f"{warning.file}:{warning.line}") not in str(warning):
            warning = DeterminismWarning(f"{place}: {warning}", file=warning.file, line=warning.line)
        self._collector.add(warning)
        if not self._collector.strict or (kernel := self._watched) is None:
            return
        if kernel.is_running:
            kernel.termination.fault(warning)
        elif _status(kernel) in ("SUCCEEDED", "PENDING"):  # a forgotten `await` may show only at the end
            kernel.termination.reply = failure(warning)

    def close(self) -> None:
        hooks.detach(self._watched)
        self._collector.spies.update({key: arg for key, (arg, before) in self._lent.items() if spell(arg) != before})
        self._unawaited.close()
        super().close()


def _status(kernel: Kernel) -> str | None:
    ending = kernel.termination.reply
    return None if isinstance(ending, BaseException) else ending.get("Status")
