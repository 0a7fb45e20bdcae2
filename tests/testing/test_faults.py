import asyncio
import functools

import pytest

from durable_execution import durable_execution
from durable_execution.testing import Fault, LocalRunner, WorkflowStuckError


def three_steps():
    ran = []

    async def work(step, token, name):
        ran.append(name)
        await asyncio.sleep(10)
        return name

    @durable_execution
    async def handler(event, ctx):
        return [await ctx.step(work, name, name=name) for name in "abc"]

    return LocalRunner(handler), ran


@pytest.mark.parametrize(
    ("fault", "times", "invocations", "bodies"),
    [
        (Fault.THROTTLING, 5, 1, "abc"),
        (Fault.SERVER_ERROR, 5, 1, "abc"),
        (Fault.SERVER_ERROR, 6, 2, "abbc"),
        (Fault.LOST_REPLY, 1, 1, "abc"),
        (Fault.LOST_REPLY, 6, 2, "abc"),
        ("stale_token", 1, 2, "abbc"),
    ],
)
async def test_a_fault_at_a_named_step_has_its_real_consequences(fault, times, invocations, bodies):
    runner, ran = three_steps()

    execution = await runner.inject(fault, at="b", times=times).run()

    assert (execution.result, execution.invocations, "".join(ran)) == (["a", "b", "c"], invocations, bodies)


async def test_a_number_counts_the_calls_with_updates():
    runner, ran = three_steps()

    await runner.inject("stale_token", at=6).run()  # each slow step makes two calls

    assert "".join(ran) == "abcc"


async def test_a_fault_that_never_strikes_is_reported():
    with pytest.raises(LookupError, match=r"\[7\]"):
        await three_steps()[0].inject("throttling", at=7).run()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"fault": "500"}, "server_error"), ({"at": 0}, "at="), ({"at": None}, "at="), ({"times": 0}, "times=")],
)
def test_a_bad_injection_is_refused(arguments, named):
    with pytest.raises(ValueError, match=named):
        three_steps()[0].inject(**{"fault": "throttling", **arguments})


async def test_a_paused_execution_starts_nothing_until_it_is_resumed():
    runner, ran = three_steps()
    execution = await runner.start()

    await execution.pause()
    await execution.advance(3600)
    assert (execution.status, ran) == ("PAUSED", ["a"])
    with pytest.raises(WorkflowStuckError, match="resume"):
        await execution.wait()

    await execution.resume()
    assert ((await execution.wait()).result, ran) == (["a", "b", "c"], ["a", "b", "c"])
    with pytest.raises(ValueError, match="refused"):
        await execution.pause()


@pytest.mark.parametrize(("options", "invocations", "seconds"), [({}, 10, 88), ({"execution_timeout": 15}, 6, 15)])
async def test_a_handler_that_keeps_raising_fails_with_its_error(options, invocations, seconds):
    @durable_execution
    async def handler(event, ctx):
        return None

    @functools.wraps(handler)
    def broken(event, context):
        raise OSError("no configuration")

    execution = await LocalRunner(broken, **options).run()

    assert (execution.status, execution.error.message) == ("FAILED", "no configuration")
    assert (execution.invocations, round(execution.elapsed.total_seconds())) == (invocations, seconds)
