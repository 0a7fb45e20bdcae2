"""What the operation tests share. Only this module reaches behind the public API."""

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner
from durable_execution.testing.sandbox import Killed

PAYLOAD_LIMIT = 256 * 1024


async def nested(ctx, depth, code):
    """Runs `code(ctx)` under `depth` child contexts."""
    if not depth:
        return await code(ctx)
    return await ctx.run_in_child_context(lambda child, token: nested(child, depth - 1, code), name=f"level-{depth}")


def runner_of(code, *, depth=0, **options):
    @durable_execution
    async def handler(event, ctx):
        return await nested(ctx, depth, code)

    return LocalRunner(handler, **options)


async def run(code, **options):
    """Runs `code(ctx)` as a workflow."""
    return await runner_of(code, **options).run()


async def both_runs(code, *, outside=None, prepare=None, **options):
    """The value or error that `code(ctx)` gives on the first run and on a replay, and the execution.

    `prepare(runner)` comes before the start, and `await outside(execution)` after it.
    """
    outcomes = []

    async def observe(ctx):
        try:
            outcome = await code(ctx)
        except Exception as error:
            outcome = error
        outcomes.append(outcome)
        await ctx.wait(1, name="replay")

    runner = runner_of(observe, **options)
    if prepare is not None:
        prepare(runner)
    execution = await runner.start()
    if outside is not None:
        await outside(execution)
    await execution.wait()
    assert execution.status == "SUCCEEDED", execution
    assert len(outcomes) == 2, outcomes
    return outcomes, execution


async def value_of(code, **options):
    """The value that both runs agree on, and the execution."""
    (first, replayed), execution = await both_runs(code, **options)
    if isinstance(first, Exception):
        raise first
    assert (type(replayed), replayed) == (type(first), first)
    return first, execution


async def error_of(code, kind, **options):
    """The error of exactly this class that both runs agree on, and the execution."""
    (first, replayed), execution = await both_runs(code, **options)
    assert type(first) is kind, repr(first)
    assert _facts(replayed) == _facts(first)
    return first, execution


def _facts(error):
    fields = {name: value for name, value in vars(error).items() if name != "__notes__"}
    return type(error), str(error), fields, type(error.__cause__)


def answering(answer):
    async def outside(execution):
        await (await execution.callback()).succeed(answer)

    return outside


def events(execution):
    """The event types between the execution's first and last."""
    return [event["EventType"] for event in execution.history[1:-1]]


def details(execution, event_type):
    return [event[f"{event_type}Details"] for event in execution.history if event["EventType"] == event_type]


def retry_delays(execution):
    attempts = details(execution, "StepFailed") + details(execution, "StepSucceeded")
    delays = [attempt["RetryDetails"].get("NextAttemptDelaySeconds") for attempt in attempts]
    return [delay for delay in delays if delay is not None]


def updates_sent(runner):
    """A list that grows by each update that the runner's workflow sends."""
    updates = []

    def record(request, send):
        updates.extend(request["Updates"])
        return send()

    runner._platform.interceptors.append(record)
    return updates


def crash_at(runner, action, *, name, occurrence=1, stored=False):
    """Ends one invocation at a checkpoint that `runner.crash()` cannot name, such as a RETRY."""
    seen = 0

    def intercept(request, send):
        nonlocal seen
        if any(update["Action"] == action and update.get("Name") == name for update in request["Updates"]):
            seen += 1
            if seen == occurrence:
                if stored:
                    send()
                raise Killed
        return send()

    runner._platform.interceptors.append(intercept)


def end_invokes_as(runner, status):
    """Has the service report each invoke's target as STOPPED or TIMED_OUT, in place of running it."""
    service = runner._world.service

    def intercept(request, send):
        reply = send()
        for invoke in service.take_invokes():
            service.finish_invoke(invoke, status=status)
        return reply

    runner._platform.interceptors.append(intercept)
