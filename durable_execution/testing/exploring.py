"""Runs a workflow under every single crash and under varied timing, and reports what changes."""

import asyncio
import copy
import inspect
import logging
import random
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..durations import Duration, to_seconds
from ..errors import DeterminismWarning
from ..operations.step import StepContext
from ..protocol.kinds import WAIT_FOR_CONDITION, describe
from ..protocol.records import wire_name
from ..runtime import Body, Operation
from . import inspection
from .clock import MICROSECONDS
from .execution import Execution
from .faults import Injection, crash
from .handlers import Handler, require_durable
from .mocks import given_name, step_context_in
from .runner import LocalRunner
from .sandbox import Json
from .world import WorkflowStuckError

FIRST_TIMING_SEED = 1_000_000
"""Seed 0 is the undisturbed run. 2k - 1 crashes before checkpoint k, and 2k after it. From here on, timing varies."""
_EXECUTION_ID = str(uuid.UUID(int=1, version=4))
_SHOWN = 5
_random_states: list[Any] = []
"""One for each exploration in progress. The first is the user's own."""


@dataclass(frozen=True)
class Finding:
    message: str
    seed: int
    """Pass it as `explore(..., seed=)` to repeat just this run."""
    disturbance: str
    timeline: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.message}\n    after {self.disturbance}; repeat with seed={self.seed}"


@dataclass(frozen=True)
class ExplorationReport:
    """Truthy if nothing was found."""

    runs: int
    differing: tuple[Finding, ...]
    """One for each outcome that is not the undisturbed run's, and for a run that cannot be replayed."""
    ran_twice: tuple[Finding, ...]
    """One for each body that ran again, and is not known to be idempotent."""
    warnings: tuple[Finding, ...]
    """One for each distinct `DeterminismWarning`."""

    @property
    def ok(self) -> bool:
        return not self.differing and not self.ran_twice and not self.warnings

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        counts = f"{len(self.differing)} other outcomes, {len(self.ran_twice)} bodies ran twice"
        if self.warnings:
            counts += f", {len(self.warnings)} warnings"
        findings = (*self.differing[:_SHOWN], *self.ran_twice, *self.warnings)
        return "\n".join([f"{self.runs} runs: {counts}.", *(f"- {finding}" for finding in findings)])

    __repr__ = __str__


def _default_outcome(execution: Execution) -> object:
    return execution.result if execution.status == "SUCCEEDED" else str(execution.error or execution.status)


async def explore(
    handler: Handler,
    payload: Any = None,
    *,
    functions: Mapping[str, Handler] | None = None,
    setup: Callable[[LocalRunner], object] | None = None,
    drive: Callable[[Execution], Awaitable[object]] | None = None,
    outcome: Callable[[Execution], object] = _default_outcome,
    idempotent: Collection[str] = (),
    timings: int = 20,
    jitter: Duration = 0.05,
    seed: int | None = None,
) -> ExplorationReport:
    """Runs a workflow under crashes and changed timings, and returns a report that is truthy if nothing was found.

    It runs once undisturbed, and then with a crash before and after each checkpoint, so that it replays from every
    point. It runs `timings` times more with bodies and mocked answers delayed by up to `jitter`, every other time with
    a crash too. In those runs the service also reports timers late, by up to twice `jitter`.

    - `setup(runner)` runs first each time, to add mocks and reset fakes.
    - `await drive(execution)` runs beside the workflow, to send it messages or cancel it.
    - `outcome(execution)` is what must stay equal: add your fakes' state to it.
    - `idempotent` names the bodies that may run twice. One that reads `step.idempotency_key` may too.
    - `seed` repeats just the run of one finding.

    ```python
    report = await explore(shipping, "A-1", idempotent=["print_label"])
    assert report, report
    ```
    """
    require_durable(handler, "explore()")
    if isinstance(idempotent, str):
        raise TypeError(f"idempotent= takes a collection of names. Write [{idempotent!r}].")
    if not isinstance(timings, int) or timings < 0 or not (seed is None or (isinstance(seed, int) and seed >= 0)):
        raise ValueError("timings= and seed= must be whole numbers of 0 or more.")
    longest, origin = to_seconds(jitter, "jitter="), int(time.time()) * MICROSECONDS
    repeatable = set(map(wire_name, idempotent))
    differing: list[tuple[object, Finding]] = []
    ran_twice: dict[str, Finding] = {}
    warnings: dict[str, Finding] = {}

    async def attempt(run_seed: int, checkpoints: int) -> _Run:
        run = _Run(LocalRunner(handler, functions), run_seed, checkpoints, longest, origin)
        await run.perform(payload, setup, drive, outcome)
        for _, label, name in run.repeated():
            if name not in repeatable and label not in ran_twice:
                fix = "Give its effect step.idempotency_key, or name it in idempotent=."
                ran_twice[label] = run.finding(f"The {label} ran twice. {fix}")
        for message in map(str, run.warnings):
            if message not in warnings:
                warnings[message] = run.finding(message)
        return run

    with _undisturbed_process():
        baseline = await attempt(0, 0)
        if baseline.stuck is not None:
            raise WorkflowStuckError(
                f"{baseline.stuck} In explore(), call runner.mock_callback() in setup=, or pass drive=."
            )
        if not baseline.checkpoints and not baseline.fault and (error := baseline.execution.error) is not None:
            raise ValueError(f"There is nothing to explore, as the workflow fails before its first operation. {error}")
        crash_seeds = range(1, 2 * baseline.checkpoints + 1)
        if seed and seed < FIRST_TIMING_SEED and seed not in crash_seeds:
            raise ValueError(f"seed={seed} crashes at a checkpoint that this workflow never gets to. Leave it out.")
        seeds = [*crash_seeds, *range(FIRST_TIMING_SEED, FIRST_TIMING_SEED + timings)] if seed is None else [seed]
        for run_seed in [0, *filter(None, seeds)]:
            run = await attempt(run_seed, baseline.checkpoints) if run_seed else baseline
            seen = run.fault or run.outcome
            if (run.fault or run.outcome != baseline.outcome) and all(seen != other for other, _ in differing):
                message = run.fault or f"The outcome was {_clip(run.outcome)}, not {_clip(baseline.outcome)}."
                differing.append((seen, run.finding(message)))
    runs = 1 + len(set(seeds) - {0})
    return ExplorationReport(runs, tuple(f for _, f in differing), tuple(ran_twice.values()), tuple(warnings.values()))


class _BodyRun(NamedTuple):
    step: StepContext
    label: str
    name: str | None


class _Run:
    """One execution under the disturbance that a seed stands for."""

    execution: Execution
    outcome: object = None
    fault: str | None = None
    stuck: WorkflowStuckError | None = None

    def __init__(self, runner: LocalRunner, seed: int, checkpoints: int, jitter: float, origin: int) -> None:
        self.checkpoints = 0
        self.warnings: list[DeterminismWarning] = []
        self._runner, self._seed = runner, seed
        self._random = random.Random(seed)
        self._jitter = jitter if seed >= FIRST_TIMING_SEED else 0
        self._body_runs: dict[tuple[str, str], list[_BodyRun]] = {}
        # Equal ids and start times make ctx.uuid4(), ctx.random() and idempotency keys equal in all runs.
        runner._execution_id, runner._world.clock.origin = _EXECUTION_ID, origin
        runner._warnings.emit = self.warnings.append
        runner._mocks.delay = self._delay
        runner._world.service.timer_lag = lambda: 2 * self._delay()
        runner._platform.body_wrappers.append(self._watch)
        runner._platform.interceptors.append(self._count)
        if seed >= FIRST_TIMING_SEED:
            seed = self._random.randint(1, 2 * checkpoints) if seed % 2 and checkpoints else 0
        self._after, number = seed % 2 == 0, (seed + 1) // 2
        self._crash = Injection(crash(f"checkpoint {number}", stored=self._after), number)
        if number:
            runner._platform.interceptors.append(self._crash)

    async def perform(
        self,
        payload: Any,
        setup: Callable[[LocalRunner], object] | None,
        drive: Callable[[Execution], Awaitable[object]] | None,
        outcome: Callable[[Execution], object],
    ) -> None:
        random.seed(self._seed)  # so that a seed repeats a workflow's wrongful use of `random` too
        async with self._runner:
            if setup is not None:
                await _awaited(setup(self._runner))
            with _unwatched():
                self.execution = self._runner._create(payload)
            try:
                if drive is not None:
                    await drive(self.execution)
                await self.execution.wait()
            except WorkflowStuckError as stuck:
                self.stuck, self.fault = stuck, str(stuck)
                return
            except Exception as raised:
                if drive is None or not self._seed:
                    raise
                self.fault = f"drive= raised {type(raised).__name__}: {raised}"
                return
        if (error := self.execution.error) is not None and error.type in ("NonDeterminismError", "DeadlockError"):
            self.fault = str(error)
        self.outcome = _snapshot(await _awaited(outcome(self.execution)))

    def finding(self, message: str) -> Finding:
        causes = ["varied timing"] if self._jitter else []
        if (request := self._crash.request) is not None:
            update = request["Updates"][-1]
            what = f"{update['Action']} of the {describe(update.get('SubType'), update.get('Name'))}"
            causes.append(f"a crash {'after' if self._after else 'before'} checkpoint {self._crash.at} ({what})")
        return Finding(message, self._seed, " and ".join(causes) or "no disturbance", self.execution.timeline)

    def _count(self, request: Json, send: Callable[[], Json]) -> Json:
        self.checkpoints += bool(request["Updates"])
        return send()

    def _delay(self) -> float:
        return self._random.uniform(0, self._jitter)

    def _watch(self, operation: Operation, body: Body) -> Body:
        name = wire_name(given_name(operation))
        # A check only looks, and a mock has no effect.
        harmless = operation.subtype == WAIT_FOR_CONDITION or name in self._runner._mocks.steps
        runs = self._body_runs.setdefault((operation.kernel.arn, operation.stem), [])
        delay = min(self._delay(), (body.timeout or self._jitter * 10) / 10)

        def begin(args: tuple[Any, ...]) -> Any:
            if not harmless:
                runs.append(_BodyRun(args[step_context_in(args)], _label(operation, body), name))
            return body.function(*args)

        async def on_the_loop(*args: Any) -> Any:
            if delay:
                await asyncio.sleep(delay)
            return await begin(args)

        def on_a_thread(*args: Any) -> Any:
            if delay:
                args[step_context_in(args) + 1].sleep(delay)
            return begin(args)

        return body._replace(function=on_a_thread if body.blocking else on_the_loop)

    def repeated(self) -> Iterator[_BodyRun]:
        """A retry has a new number. So has an interrupted at-most-once step's, which its policy chose to allow."""
        for runs in self._body_runs.values():
            numbers = [run.step.attempt for run in runs]
            if len(set(numbers)) < len(numbers) and not any(run.step._key_was_read for run in runs):
                yield runs[0]


def _label(operation: Operation, body: Body) -> str:
    code = getattr(body.function, "__code__", None)
    what = operation if operation.item is None else f"body of the {describe(operation.subtype, operation.name)}"
    return f"{what} ({code.co_filename}:{code.co_firstlineno})" if code else str(what)


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def _snapshot(value: object) -> object:
    """A fake's own list would otherwise be compared with itself, and never differ."""
    with suppress(Exception):  # not everything can be copied
        if (copied := copy.deepcopy(value)) == value:
            return copied
    return value


@contextmanager
def _undisturbed_process() -> Iterator[None]:
    """Keeps hundreds of runs from flooding the log, or leaving `random` seeded. Explorations may overlap."""

    def mute(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("durable_execution")
    logger.addFilter(mute)
    _random_states.append(random.getstate())
    try:
        yield
    finally:
        logger.removeFilter(mute)
        random.setstate(_random_states.pop())


@contextmanager
def _unwatched() -> Iterator[None]:
    """Keeps a run out of a failing test's report, as each finding has its own timeline."""
    watchers, inspection.watchers = inspection.watchers, []
    try:
        yield
    finally:
        inspection.watchers = watchers


def _clip(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 200 else text[:199] + "…"
