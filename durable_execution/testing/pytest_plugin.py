"""Fixtures for workflow tests, and the timeline of each execution in a failing test's report."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from . import inspection
from .execution import Execution, OpenCallback
from .runner import LocalRunner

_EXECUTIONS, _LINES = 3, 200
"""The report shows the last executions that a test started, and the last lines of each."""
_STARTED = pytest.StashKey[deque[inspection.InspectedExecution]]()


@pytest.fixture
def durable_runner() -> Iterator[Callable[..., LocalRunner]]:
    """Makes `LocalRunner`s, and ends what they leave running when the test does."""
    runners: list[LocalRunner] = []

    def make(*args: Any, **options: Any) -> LocalRunner:
        runners.append(LocalRunner(*args, **options))
        return runners[-1]

    yield make
    for runner in runners:
        _block_on(runner.close())


@pytest.fixture
def sync_durable_runner(durable_runner: Callable[..., LocalRunner]) -> Callable[..., Any]:
    """As `durable_runner`, for plain tests: the runner, its executions and their callbacks need no `await`."""
    return lambda *args, **options: _Blocking(durable_runner(*args, **options))


class _Blocking:
    def __init__(self, target: object) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if not inspect.ismethod(member):
            return member

        def call(*args: Any, **options: Any) -> Any:
            value = member(*args, **options)
            if inspect.iscoroutine(value):
                value = _block_on(value)
            return _Blocking(value) if isinstance(value, LocalRunner | Execution | OpenCallback) else value

        return call

    def __repr__(self) -> str:
        return repr(self._target)


def _block_on(coroutine: Any) -> Any:
    # Given a factory, the runner leaves the thread's current loop, which may be pytest-asyncio's, alone.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(coroutine)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    started = item.stash[_STARTED] = deque(maxlen=_EXECUTIONS)
    inspection.watchers.append(started.append)
    try:
        return (yield)
    finally:
        inspection.watchers.remove(started.append)
        started.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for execution in item.stash.get(_STARTED, ()):
            report.sections.append(("Durable execution timeline", _timeline(execution)))
    return report


def _timeline(execution: inspection.InspectedExecution) -> str:
    try:
        lines = execution.timeline.splitlines()
    except Exception as error:  # a remote service may be gone, which must not hide the test's own failure
        return f"The history of {execution.arn} could not be read: {error}"
    return "\n".join(lines if len(lines) <= _LINES else [f"({len(lines) - _LINES} earlier lines)", *lines[-_LINES:]])
