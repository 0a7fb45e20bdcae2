"""A random workflow as the subject of a schedule."""

import asyncio
import contextlib
import random

from durable_execution import CancellationTokenSource, DurableError, durable_execution
from tests.replay import programs
from tests.replay.simulation import PROGRAM_FAILURES
from tests.replay.traces import Traces


class RandomWorkflow:
    """Its races and timeouts may go another way under a fault, so only its replays are compared."""

    name = "a random workflow"
    payload = None
    deterministic = False
    neighbours = None
    function_seconds = None

    def __init__(self, seed):
        self.seed = seed
        self.live = random.Random(seed)
        self.traces = Traces()
        self.outside = CancellationTokenSource()
        [self.depth] = self.live.choices((1, 2, 3), weights=(10, 9, 1))  # a sweep costs the square of the size
        if seed >= programs.BULK_SEEDS and seed % 4 == 0:  # one job alone, which often outlasts the function
            self.depth, self.function_seconds = 0, 20
        self.cancellable = self.live.random() < 0.3
        options = {"cancel_grace": 3, "suspend_grace": self.live.choice((None, None, None, 0.1))}
        self.handler = durable_execution(cancellable=self.cancellable, **options)(self.workflow)
        self.targets = {"target": self.target}

    def begin(self):
        return RandomWorkflow(self.seed)

    async def workflow(self, event, ctx):
        node = programs.Node(self, ctx, "main", self.depth, self.traces.begin(""))
        with contextlib.suppress(programs.Flaky, DurableError, ExceptionGroup):
            await programs.run(node, programs.map_steps if self.function_seconds else None)
        async with ctx.shield():
            await ctx.wait(1)  # so that all of it is replayed at least once
        ctx.token.raise_if_cancelled()

    async def target(self, event, context):
        draw = random.Random(self.seed)  # not `live`: this runs on a thread of its own
        await asyncio.sleep(draw.choice(programs.DURATIONS) + 0.001)
        return draw.randrange(1000)

    def on_body(self, name):
        """The referee watches bodies itself."""

    def acts(self, execution):
        async def fire():
            self.outside.cancel("outside")

        acts = [fire, lambda: execution.cancel("from outside")] if self.cancellable else [fire]
        return [(self.live.choice((0.02, 0.25, 1, 2, 5)), act) for act in acts if self.live.random() < 0.6]

    def answer(self):
        if self.live.random() < 0.7:
            return self.live.choice(programs.DURATIONS), False, str(self.live.randrange(1000))
        return None

    def outcome(self, execution):
        return execution.error

    def expects(self, error):
        return error is None or (self.cancellable and error.type in ("ExecutionCanceled", *PROGRAM_FAILURES))

    def divergences(self):
        return self.traces.divergences()
