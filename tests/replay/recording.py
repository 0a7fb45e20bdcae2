"""Runs generated workflows so that each repeats exactly, and records all that they send to the service.

It has to work on two versions of the package, so it knows only their public names, `testing` and `local`.
"""

import asyncio
import contextlib
import faulthandler
import gc
import json
import logging
import os
import random
import re
import selectors
import traceback
import warnings
from collections import deque
from functools import partial
from unittest.mock import patch

import durable_execution
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner, WorkflowStuckError
from tests.faults.random_workflows import RandomWorkflow
from tests.faults.schedules import CHECKPOINT, GET_STATE, KINDS, POLL, WITHHELD, Schedule, can_strike, sweep

from . import programs
from .neighbours import anyio_thread, library
from .simulation import Simulation

PACKAGE = os.path.dirname(durable_execution.__file__) + os.sep
ORIGIN_MICROSECONDS = 1_750_000_000_000_000
REAL_SECONDS = 120
EXECUTION_SECONDS = 86_400
STUBBORN_SECONDS = 1
FAULTS_SHARE = FORMAT_1_SHARE = 0.25
AWAITED = re.compile(r"(?<=\d\) awaiting )(?!a future)(\w+)[\w.<>]*(?<!\.)")
"""The function in a diagnosis such as `step (programs.py:105) awaiting Step.result`. It is ours or asyncio's."""


class TakingTurns(selectors.DefaultSelector):
    """For a driver that holds the world's lock: an invocation that it wakes goes on only once the driver sleeps."""

    def __init__(self, lock):
        super().__init__()
        self._lock = lock

    def select(self, timeout=None):
        if timeout == 0:
            return super().select(0)
        self._lock.release()
        try:
            return super().select(timeout)
        finally:
            self._lock.acquire()


class Recorder:
    """Pins what a runner leaves to chance, and notes each call. Its events are JSON texts."""

    def __init__(self, runner, seed, id_format):
        self.events = []
        self._seed = seed
        self._world = world = runner._world
        self._service = service = world.service
        self._client_tokens = {}
        self._needs_old_record = id_format == 1
        runner._execution_id = f"seed-{seed}"
        world.clock.origin = ORIGIN_MICROSECONDS
        runner._platform.interceptors.append(self._checkpoint)  # last, so that it sees the calls that a fault stops
        for name in ("begin_invocation", "end_invocation", "get_state", "take_invokes"):
            setattr(service, name, partial(getattr(self, f"_{name}"), getattr(service, name)))

    def play(self, driver):
        jitter = patch.object(random.SystemRandom, "random", random.Random(f"jitter {self._seed}").random)
        new_loop = partial(asyncio.SelectorEventLoop, TakingTurns(self._world.lock))
        with jitter, self._world.lock, asyncio.Runner(loop_factory=new_loop) as runner:
            try:
                status = runner.run(driver())
            except WorkflowStuckError:
                status = "STUCK"
        self._note("end", Status=status)
        library.forget_tasks()
        gc.collect()  # or its finalizers would run in the next workflow
        return self.events

    def _note(self, event, **details):
        text = json.dumps({"event": event, "microseconds": self._world.clock.now(), **details})
        self.events.append(mask_awaited(text))

    def _checkpoint(self, request, send):
        # Client tokens are random. What counts is which calls share one.
        number = self._client_tokens.setdefault(request["ClientToken"], len(self._client_tokens))
        self._note("checkpoint", **request | {"ClientToken": number})
        return send()

    def _get_state(self, get_state, arn, token, marker, *rest):
        self._note("GetState", CheckpointToken=token, Marker=marker)
        return get_state(arn, token, marker, *rest)

    def _begin_invocation(self, begin, arn):
        if self._needs_old_record:
            self._needs_old_record = False
            self._store_old_record(begin(arn))
        self._note("invocation")
        return begin(arn)

    def _store_old_record(self, invocation):
        """An execution keeps the id format that its history has, and no workflow has to claim a `Resume` wait."""
        wait = {"Id": "0" * 32, "Type": "WAIT", "SubType": "Resume"}
        token = invocation.event["CheckpointToken"]
        for update in ({"Action": "START", "WaitOptions": {"WaitSeconds": 1}}, {"Action": "CANCEL"}):
            reply = self._service.checkpoint(invocation.arn, {"CheckpointToken": token, "Updates": [wait | update]})
            token = reply["CheckpointToken"]

    def _end_invocation(self, end, invocation, *, reply, error):
        self._note("reply", **{"Returned": reply} if error is None else {"Raised": error})
        end(invocation, reply=reply, error=error)

    def _take_invokes(self, take):
        """Answers them on the clock, where the runner would give each target a thread."""
        for invoke in take():
            draw = random.Random(f"invoke {self._seed} {invoke.operation_id}")
            outcome = {"status": "SUCCEEDED", "result": str(draw.randrange(1000))}
            if draw.random() < 0.15:
                outcome = {"status": "FAILED", "error": {"ErrorType": "Flaky", "ErrorMessage": "in the target"}}
            self._world.later(draw.choice(programs.DURATIONS), partial(self._service.finish_invoke, invoke, **outcome))
        return []


class StruckRun:
    """A schedule of the fault simulation. It has no referee, as that looks into the runtime."""

    def __init__(self, schedule):
        self.calls = []
        self._faults = dict(schedule.faults)
        self._mishaps = deque()
        self._callbacks = set()
        self._subject = subject = RandomWorkflow(schedule.seed)
        subject.depth += 1  # it is kept small for a whole sweep
        draw = random.Random(f"service {schedule.seed}")
        handler, timeout = subject.handler, 900
        if draw.random() < 0.3:  # the longer bodies meet the function's deadline
            decorate = durable_execution.durable_execution(cancellable=subject.cancellable, deadline_margin=2)
            handler, timeout = decorate(subject.workflow), 4
        self.runner = LocalRunner(handler, subject.targets, function_timeout=timeout, latency=draw.choice((0, 0, 0.02)))
        self.runner._platform.interceptors.append(self._checkpoint)
        self._world, self._service = self.runner._world, self.runner._world.service
        self._service.page_size, self._service.first_page_size = draw.choice((4, 1000)), draw.choice((1, None, None))
        get_state = self._service.get_state
        self._service.get_state = lambda *args: self._call(GET_STATE, partial(get_state, *args))

    async def play(self):
        execution = self.runner._create(None)
        self._arn = execution.arn
        for seconds, act in self._subject.acts(execution):
            await self._world.run_until(execution._ended, seconds=seconds)
            await act()
        await self._world.run_until(execution._ended, seconds=EXECUTION_SECONDS)
        await self.runner.close()
        return execution.status

    def _checkpoint(self, request, send):
        try:
            return self._call(CHECKPOINT if request["Updates"] else POLL, send)
        finally:
            self._plan_answers()

    def _call(self, call, send):
        kind = self._faults.get(len(self.calls))
        self.calls.append(call)
        if kind is not None and can_strike(kind, call):
            self._mishaps += KINDS[kind]
            if kind == WITHHELD and self._service.status(self._arn) == "RUNNING":
                self._service.pause(self._arn)
                self._later(5, self._service.resume, self._arn)
        if not self._mishaps:
            return send()
        mishap = self._mishaps.popleft()
        if mishap.stored:
            send()
        raise mishap.error()

    def _plan_answers(self):
        for wire in self._service.operations(self._arn):
            if wire.get("SubType") == "Callback" and wire["Id"] not in self._callbacks:
                self._callbacks.add(wire["Id"])
                if (answer := self._subject.answer()) is not None:
                    seconds, _, text = answer
                    self._later(seconds, self._service.succeed_callback, wire["CallbackDetails"]["CallbackId"], text)

    def _later(self, seconds, action, *args):
        def act():
            with contextlib.suppress(ServiceError):  # it comes too late
                action(*args)

        self._world.later(seconds, act)


def record_simulation(seed, id_format):
    simulation = Simulation(seed)
    if simulation.neighbours is not None:
        simulation.neighbours.constructs.remove(anyio_thread)  # the clock follows real time while a thread works

    async def play():
        await simulation.play()
        return simulation.execution.status

    return {"replay simulation": Recorder(simulation.runner, seed, id_format).play(play)}


def record_faults(seed, id_format):
    """The workflow undisturbed, under one fault, and under a mixture of them."""

    def play(run):
        return Recorder(run.runner, seed, id_format).play(run.play)

    runs = {"undisturbed": play(calm := StruckRun(Schedule(seed)))}
    draw, schedules = random.Random(f"schedules {seed}"), list(sweep(seed, calm.calls))
    for is_mixture in (False, True):
        if fitting := [schedule for schedule in schedules if (len(schedule.faults) > 1) == is_mixture]:
            schedule = draw.choice(fitting)
            runs[f"schedule {schedule}"] = play(StruckRun(schedule))
    return runs


def record(seed):
    """The events of each of the seed's runs, by the run's name."""
    draw = random.Random(f"recording {seed}")
    record_runs = record_faults if draw.random() < FAULTS_SHARE else record_simulation
    return record_runs(seed, 1 if draw.random() < FORMAT_1_SHARE else 2)


def mask_awaited(text):
    def mask(found):
        return found[0] if hasattr(asyncio, found[1]) or hasattr(asyncio.tasks, found[1]) else "the package"

    return AWAITED.sub(mask, text) if " awaiting " in text else text


def format_other_frames(trace, limit=None):
    """Stands in for `traceback.format_tb`. Our frames go before the limit is applied, so their number cannot show."""
    frames = [frame for frame in traceback.extract_tb(trace) if not frame.filename.startswith(PACKAGE)]
    if limit is not None:
        frames = frames[limit:] if limit < 0 else frames[:limit]
    return traceback.format_list(frames)


async def linger(seconds):
    """Ignores a second cancel or obeys it, in either case whether or not it arrived together with the first."""
    if seconds == STUBBORN_SECONDS:
        over = asyncio.Event()
        asyncio.get_running_loop().call_later(seconds, over.set)
        while not over.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await over.wait()
    elif asyncio.current_task().cancelling() > 1:
        raise asyncio.CancelledError
    else:
        await asyncio.sleep(seconds)


def main(first, count):
    """Prints a line for each seed. It changes the process for good, so give it one of its own."""
    logging.disable()
    warnings.simplefilter("ignore")
    traceback.format_tb = format_other_frames
    programs.has_ended = lambda ctx: False  # it only trims the traces, which are not compared
    # A dying invocation abandons its bodies in a set's order, which must have no bearing on what each then does.
    programs.draws_for_a_body = lambda world: random.Random(world.live.random())
    programs.linger = linger
    gc.disable()  # when a collection comes depends on how many objects the package makes
    for seed in range(first, first + count):
        gc.freeze()  # keeps the collection after each run short
        faulthandler.dump_traceback_later(REAL_SECONDS, exit=True)
        print(json.dumps(record(seed)), flush=True)
    faulthandler.cancel_dump_traceback_later()
