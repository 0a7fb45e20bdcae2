"""Keeps Powertools Metrics from counting a replay, and counts what the SDK does."""

import functools
import threading
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from aws_lambda_powertools.metrics import EphemeralMetrics, Metrics, MetricUnit

from ...plugins import AttemptInfo, InvocationEnd, InvocationInfo, InvocationStatus, OperationInfo, Plugin
from ...runtime import current_kernel

_ENDINGS = {
    InvocationStatus.SUCCEEDED: "ExecutionsSucceeded",
    InvocationStatus.FAILED: "ExecutionsFailed",
    InvocationStatus.PENDING: "InvocationsSuspended",
    InvocationStatus.RETRY: "InvocationsRetried",
}
_lock = threading.RLock()
"""Blocking bodies add metrics from their threads, to a set that all `Metrics` share and none guards."""


class MetricsPlugin(Plugin):
    """Drops what replaying code adds to `metrics`, and publishes the rest, and the SDK's counts, each invocation."""

    def __init__(self, metrics: Metrics | EphemeralMetrics) -> None:
        provider = metrics.provider if isinstance(metrics, Metrics) else metrics
        if not isinstance(provider, EphemeralMetrics):
            raise TypeError(f"MetricsPlugin takes Powertools' Metrics or EphemeralMetrics, not {metrics!r}.")
        if not provider.namespace:
            raise ValueError("The metrics have no namespace. Pass namespace=, or set POWERTOOLS_METRICS_NAMESPACE.")
        if "add_metric" not in vars(provider):  # else another handler's plugin has done it
            vars(provider)["add_metric"] = _unless_repeated(provider.add_metric)
        self._provider = provider
        self._counts: ContextVar[Counter[str]] = ContextVar("durable_counts")

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        self._counts.set(Counter())

    def on_operation_end(self, info: OperationInfo, /) -> None:
        counts = self._counts.get()
        counts["OperationsCancelled"] += info.cancelled and not info.is_replayed
        counts["CancellationsIgnored"] += info.cancellation_ignored and info.type == "CONTEXT"  # it has no attempts

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        counts = self._counts.get()
        counts[f"Attempts{str(info.outcome).title()}"] += 1
        counts["AttemptsAbandoned"] += info.abandoned
        counts["CancellationsIgnored"] += info.cancellation_ignored

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        counts, theirs = self._counts.get(), self._provider
        counts["ExecutionsCancelled" if end.cancelled else _ENDINGS[end.status]] += 1
        # A set of their own, so that a dimension which one execution adds does not split these series.
        ours = EphemeralMetrics(namespace=theirs.namespace, service=theirs.service)
        ours.set_default_dimensions(**theirs.default_dimensions)
        ours.add_metadata("executionArn", end.invocation.execution_arn)
        for name, count in (+counts).items():
            ours.add_metric(f"Durable{name}", MetricUnit.Count, count)
        with _lock:
            try:
                ours.flush_metrics()
                if theirs.metric_set:
                    theirs.flush_metrics()
            finally:
                theirs.clear_metrics()  # a replay's dimensions must not pass to the next execution


def _unless_repeated(add_metric: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(add_metric)
    def add(*args: Any, **kwargs: Any) -> None:
        if (kernel := current_kernel()) is None or not kernel.is_repeat():
            with _lock:
                add_metric(*args, **kwargs)

    return add
