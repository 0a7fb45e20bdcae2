"""X-Ray subsegments for invocations and attempts, through a Powertools Tracer."""

import re
import sys
import traceback
from contextvars import ContextVar
from typing import Any

from aws_lambda_powertools import Tracer

from ...cancellation import is_cancellation
from ...plugins import AttemptInfo, InvocationEnd, InvocationInfo, Plugin
from .. import telemetry

_NOT_IN_NAMES = re.compile(r"[^\w .:/%&#=+\\@-]")
_NAME_CHARACTERS = 200

_path: ContextVar[tuple[Any, ...]] = ContextVar("durable_xray_path", default=())
"""The segment and subsegments that the running task is inside, outermost first."""


class TracerPlugin(Plugin):
    """Opens a subsegment for each invocation and attempt, and keeps those of concurrent tasks apart."""

    def __init__(self, tracer: Tracer) -> None:
        if not isinstance(tracer, Tracer):
            raise TypeError(f"TracerPlugin takes an aws_lambda_powertools.Tracer, not {tracer!r}.")
        if not hasattr(tracer.provider, "context"):
            raise TypeError("TracerPlugin needs a Tracer on its default provider, the X-Ray SDK's recorder.")
        self._tracer = tracer
        self._recorder: Any = tracer.provider
        self._opened: ContextVar[tuple[Any, ...]] = ContextVar("durable_xray_opened", default=())

    def on_invocation_start(self, info: InvocationInfo, /) -> None:
        recorder = self._recorder
        if self._tracer.disabled or not recorder.is_sampled():
            return
        if not isinstance(recorder.context, _TaskContext):
            recorder.context = _TaskContext(recorder.context)
        _path.set((recorder.get_trace_entity(),))
        service: telemetry.Attributes = {"Service": self._tracer.service} if self._tracer.service else {}
        self._open("invocation", telemetry.invocation_attributes(info) | service)

    def on_invocation_end(self, end: InvocationEnd, /) -> None:
        if path := self._opened.get():
            _close_below(path[-1])
            self._close(telemetry.ending_attributes(end), telemetry.fault_of(end))

    def on_attempt_start(self, info: AttemptInfo, /) -> None:
        if self._opened.get():
            self._open(telemetry.operation_label(info.operation), {})

    def on_attempt_end(self, info: AttemptInfo, /) -> None:
        if self._opened.get():
            self._close(telemetry.attempt_attributes(info), info.error)

    def _open(self, name: str, annotations: telemetry.Attributes) -> None:
        subsegment = self._recorder.begin_subsegment(_NOT_IN_NAMES.sub("_", f"## {name}")[:_NAME_CHARACTERS])
        self._opened.set(_path.get())
        _annotate(subsegment, annotations)

    def _close(self, annotations: telemetry.Attributes, error: BaseException | None) -> None:
        _path.set(path := self._opened.get())  # an abandoned body is still inside subsegments of its own
        _annotate(path[-1], annotations)
        if error is not None:
            path[-1].add_exception(error, traceback.extract_tb(error.__traceback__, self._recorder.max_trace_back))
        self._recorder.end_subsegment()


def _annotate(subsegment: Any, annotations: telemetry.Attributes) -> None:
    for key, value in annotations.items():
        subsegment.put_annotation(key, value)


def _close_below(subsegment: Any) -> None:
    """X-Ray sends no subsegment while one inside it is open, as an abandoned body's are."""
    for child in list(subsegment.subsegments):
        _close_below(child)
        if child.in_progress:
            child.close()


class _TaskContext:
    """X-Ray keeps one stack for each thread, which concurrent tasks would share. This keeps one for each task.

    Outside an invocation, it leaves everything to the context that it replaced.
    """

    def __init__(self, outer: Any) -> None:
        self._outer = outer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._outer, name)

    def get_trace_entity(self) -> Any:
        # A task can outlive the subsegment that it was started in.
        entity = next((entity for entity in reversed(_path.get()) if entity.in_progress), None)
        return entity or self._outer.get_trace_entity()

    def put_subsegment(self, subsegment: Any) -> None:
        if path := _path.get():
            self.get_trace_entity().add_subsegment(subsegment)
            _path.set((*path, subsegment))
        else:
            self._outer.put_subsegment(subsegment)

    def end_subsegment(self, end_time: float | None = None) -> bool:
        if len(path := _path.get()) < 2:
            return not path and bool(self._outer.end_subsegment(end_time))
        subsegment = path[-1]
        _path.set(path[:-1])
        if subsegment.in_progress:
            if _is_unwound(subsegment):
                subsegment.fault, subsegment.cause = False, {}
                subsegment.put_annotation("status", "CANCELLED")
            subsegment.close(end_time)
        return True


def _is_unwound(subsegment: Any) -> bool:
    """Whether its fault is only the cancel error that is passing through, as one does at every suspension."""
    error = sys.exception()
    if error is None or not is_cancellation(error):
        return False
    # X-Ray notes an error in full once, and after that by its id.
    cause = subsegment.cause
    noted = [throwable.id for throwable in cause.get("exceptions", ())] if isinstance(cause, dict) else [cause]
    return noted == [getattr(error, "_cause_id", None)]
