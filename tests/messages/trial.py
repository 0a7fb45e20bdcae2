"""One schedule: several senders, perhaps a canceller, and a workflow that hands over, all on one virtual clock."""

import asyncio
import heapq
import json
import random
import types
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from durable_execution import (
    InboxClosedError,
    InboxFullError,
    MessageRefusedError,
    NoReplyError,
    durable_execution,
)
from durable_execution.chains import answers, cancelling, sending
from durable_execution.chains.memory import Memory
from durable_execution.chains.reader import Reader
from durable_execution.client.arguments import message
from durable_execution.protocol.continuations import read_pointer
from durable_execution.testing import LocalRunner, WorkflowStuckError

from .weather import FlakyDirectory, Weather

PATIENCE = 600
"""Virtual seconds. The workflow hands over after `IDLE`, which settles every ask."""
IDLE = 5


class Breach(StrEnum):
    LOST = "an accepted message is received or reported"
    REPEATED = "a message is received once"
    PHANTOM = "a message that was said to be undelivered is not received"
    ORDER = "a sender's messages keep their order"
    SUCCESSORS = "an execution has exactly one successor"
    CANCEL = "no cancel is lost"
    HANG = "no call hangs"
    REPLY = "an ask gets its own message's reply, or the true reason for none"
    OUTCOME = "the chain ends as its code says"


@dataclass
class Note:
    replies: bool
    padding: str = ""


@dataclass
class State:
    each: int
    """How many messages an execution takes, or 0 to go by `should_continue_as_new`."""
    pause: float
    steps: bool
    in_child: bool
    ends_after: int | None
    closes: bool
    got: list[str] = field(default_factory=list)


async def note_down(step, token, message_id):
    return message_id


async def read(ctx, token, state: State) -> State:
    inbox, taken = ctx.inbox(Note), 0

    async def take(message):
        state.got.append(message.id)
        ctx.publish(state.got)
        if message.body.replies:
            message.reply(len(state.got) - 1)
        if state.steps:
            async with ctx.shield():
                await ctx.step(note_down, message.id)

    while taken < state.each if state.each else not ctx.should_continue_as_new:
        try:
            async with asyncio.timeout(IDLE):
                message = await inbox.receive()
        except TimeoutError:
            break
        await take(message)
        taken += 1
        if len(state.got) == state.ends_after:
            async with ctx.shield() if state.closes else nullcontext():
                for message in await inbox.close() if state.closes else ():
                    await take(message)
            break
        await asyncio.sleep(state.pause)
    return state


@durable_execution(cancellable=True, continue_after_operations=14)
async def workflow(state: State, ctx):
    state = await (ctx.run_in_child_context(read, state) if state.in_child else read(ctx, ctx.token, state))
    return state.got if state.ends_after and len(state.got) >= state.ends_after else ctx.continue_as_new(state)


@types.coroutine
def sleep(seconds):
    yield seconds


class Port:
    """Gives way to `Trial._drive`, which takes one actor's turn at a time."""

    def __init__(self, runner, draw):
        self._runner, self._draw = runner, draw

    async def call(self, method, parameters):
        await sleep(self._draw.choice((0, 0.002, 0.03)))
        with self._runner._world.lock:
            return self._runner._call_from_outside(method, parameters)

    async def run(self, blocking):
        return blocking()

    async def pause(self, seconds, longest):
        await sleep(min(longest, 4 * seconds))

    def monotonic(self):
        return self._runner._world.clock.now() / 1e6


class Trial:
    def __init__(self, seed, crash_at=None):
        self.problems, self.counts = [], Counter()
        self._draw = draw = random.Random(seed)
        rate, latency = draw.choice((0, 0.05, 0.15)), draw.choice((0, 0.01, 0.04))
        self._directory = FlakyDirectory(seed, 2 * rate) if draw.random() < 0.25 else None
        self._runner = LocalRunner(
            workflow, latency=latency, timer_lag=draw.choice((0, 0.05)), directory=self._directory
        )
        self._runner._execution_id = f"seed-{seed}"
        self.weather = Weather(self._runner, seed, rate, crash_at)
        self._plans = [
            [draw.choices(("send", "ask", "ask in vain", "bad"), (5, 3, 1, 1))[0] for _ in range(draw.randint(1, 3))]
            for _ in range(draw.randint(2, 3))
        ]
        if draw.random() < 0.1:  # more than the window holds
            self._plans[0] = ["send"] * 11
        self._padding = "x" * draw.choice((0, 0, 0, 60_000))
        total = sum(map(len, self._plans))
        ends_after = draw.randint(total // 2, total) if draw.random() < 0.3 else None
        self._cancel_at = draw.uniform(0, 3) if draw.random() < 0.4 else None
        flags = [draw.random() < chance for chance in (0.4, 0.15, 0.5)]
        self._state = State(draw.choice((0, 1, 2, 2, 3)), draw.choice((0, 0, 0.2, 2)), *flags[:2], ends_after, flags[2])
        self._outcomes = {}
        self._cancel_returned = None

    async def run(self):
        async with self._runner:
            self.execution = self._runner._create(asdict(self._state))
            actors = [self._sender(number, plan) for number, plan in enumerate(self._plans)]
            if self._cancel_at is not None:
                actors.append(self._canceller(self._cancel_at))
            await self._drive(actors)
            if self._cancel_at is None:
                await self._drive([self._canceller(self._draw.choice((0, 0.05, 3)))])
            try:
                await self._runner._world.run_until(self.execution._ended, seconds=PATIENCE)
            except WorkflowStuckError as stuck:
                self._report(Breach.HANG, stuck)
            self._judge()
        return self

    async def _drive(self, actors):
        world, turns = self._runner._world, [(0, number, actor) for number, actor in enumerate(actors)]
        while turns:
            at, number, actor = heapq.heappop(turns)
            await world.run_until(lambda: False, seconds=max(0, at - world.clock.now() / 1e6))
            try:
                heapq.heappush(turns, (actor.send(None) + world.clock.now() / 1e6, number, actor))
            except StopIteration:
                pass
            except TimeoutError as error:
                self._report(Breach.HANG, error)

    def _reader(self, draw, memory):
        memory.has_heard = True
        reader = Reader(Port(self._runner, draw), memory, PATIENCE)
        reader.expect(self.execution.arn)
        return reader

    async def _sender(self, number, plan):
        draw = random.Random(f"{self.execution.arn} {number}")
        memory, forgets = Memory(self._directory), draw.random() < 0.5
        for index, kind in enumerate(plan):
            await sleep(draw.choice((0, 0, 0.05, 0.5)))
            body = 7 if kind == "bad" else Note(kind == "ask", self._padding)
            message_id, text = message(body, f"{number}.{index}")
            for _ in range(1 + (draw.random() < 0.15)):  # a sender that crashes sends it again
                memory = Memory(self._directory) if forgets else memory
                call = sending.send if kind == "send" else answers.ask
                try:
                    outcome = await call(self._reader(draw, memory), self.execution.arn, message_id, text)
                except (InboxClosedError, InboxFullError, MessageRefusedError, NoReplyError) as error:
                    outcome = error
                self._outcomes.setdefault(message_id, []).append((kind, outcome))

    async def _canceller(self, after):
        await sleep(after)
        reader = self._reader(random.Random(self.execution.arn), Memory(self._directory))
        self._cancel_returned = await cancelling.cancel(reader, self.execution.arn, b"enough")

    def _report(self, breach, detail):
        self.problems.append((breach, str(detail)[:300]))

    def _judge(self):
        execution, operations = self.execution, self.execution.operations
        got = execution.published or []
        notes = {
            kind: [json.loads(op.payload) for op in operations if op.subtype == kind] for kind in ("Unread", "Refusal")
        }
        unread, refused = (
            [each for note in notes["Unread"] for each in note["ids"]],
            [note["id"] for note in notes["Refusal"]],
        )
        self._judge_chain(got)
        if self._state.steps and got != (noted := [op.result for op in operations if op.name == "note_down"]):
            self._report(Breach.REPEATED, f"steps for {noted}, but received {got}")
        for number in range(len(self._plans)):
            if (own := [int(each[2:]) for each in got if each[0] == str(number)]) != sorted(own):
                self._report(Breach.ORDER, got)
        for message_id, tries in self._outcomes.items():
            times = (got + unread + refused).count(message_id)
            if times > 1:
                self._report(Breach.REPEATED, f"{message_id}: {got}, unread {unread}, refused {refused}")
            for kind, outcome in tries:
                self.counts[type(outcome).__name__ if isinstance(outcome, Exception) else f"{kind} succeeded"] += 1
                if isinstance(outcome, InboxClosedError | InboxFullError):
                    if times:
                        self._report(Breach.PHANTOM, f"{message_id}: {outcome}")
                elif not times:
                    self._report(Breach.LOST, f"{message_id}: {got}, unread {unread}")
                elif kind != "send":
                    is_read = message_id in got
                    expected = MessageRefusedError if message_id in refused else NoReplyError
                    if (
                        outcome != str(got.index(message_id))
                        if is_read and kind == "ask"
                        else type(outcome) is not expected
                    ):
                        self._report(Breach.REPLY, f"{message_id}: {outcome!r}, with {got}")
        self.counts["hand-overs"] += len(execution.chain) - 1
        self.counts["messages handed over"] += sum(
            len(json.loads(event["ExecutionStartedDetails"]["Input"]["Payload"]).get("messages", ()))
            for event in execution.history
            if event["EventType"] == "ExecutionStarted"
        )
        self.counts["messages reported unread"] += len(unread)

    def _judge_chain(self, got):
        execution, service = self.execution, self._runner._world.service
        chain, error = execution.chain, execution.error
        pointers = [read_pointer(service.describe(arn).get("Result"), arn) for arn in chain]
        if pointers != [*chain[1:], None] or len(list(service.executions())) != len(chain):
            self._report(Breach.SUCCESSORS, f"{len(list(service.executions()))} executions, {pointers}")
        has_finished = self._state.ends_after is not None and len(got) >= self._state.ends_after
        if execution.status == "RUNNING":
            self._report(Breach.CANCEL, f"it still runs, and cancel gave {self._cancel_returned}")
        elif error is not None and (error.type, error.message) == ("ExecutionCanceled", "enough"):
            self.counts["cancels"] += 1
        elif not has_finished or execution.result != got:
            self._report(Breach.OUTCOME, f"{execution!r} with {execution.result}, having received {got}")
