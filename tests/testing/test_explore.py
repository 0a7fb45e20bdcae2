import asyncio
import random

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.testing import LocalRunner, WorkflowStuckError, explore


async def keyed(step, token, value):
    assert step.idempotency_key
    return value


async def test_a_sound_workflow_passes_every_run(capsys):
    charges = {}

    def charge(step, token):
        charges.setdefault(step.idempotency_key, 5)

    async def item(ctx, token, value):
        return await ctx.step(keyed, value)

    @durable_execution
    async def handler(event, ctx):
        ctx.logger.info("not printed")
        await ctx.step(charge)
        values = (await ctx.map(event, item)).results
        approval = await ctx.wait_for_callback(lambda *_: None, name="approval")
        return values, approval, str(ctx.uuid4())

    def setup(runner):
        charges.clear()
        runner.mock_callback("approval", "yes")

    state = random.getstate()
    report = await explore(
        handler, [1, 2], setup=setup, outcome=lambda run: (run.result, dict(charges)), idempotent=["approval"]
    )

    assert report.ok, report
    assert report.runs > 20 + 2 * 5
    assert (random.getstate(), capsys.readouterr().out) == (state, "")


async def test_a_branch_on_random_is_caught_and_its_seed_repeats_it():
    @durable_execution
    async def handler(event, ctx):
        await ctx.step(keyed, 1, name="heads" if random.random() < 0.5 else "tails")
        await ctx.step(keyed, 2)
        return "the same either way"

    report = await explore(handler)

    finding = report.differing[0]
    assert not report
    assert "NonDeterminismError" in finding.message
    assert f"seed={finding.seed}" in str(report)
    again = await explore(handler, seed=finding.seed)
    assert (again.runs, again.differing[0].message) == (2, finding.message)


async def test_a_side_effect_that_is_not_idempotent_is_caught():
    charges = []

    async def charge(step, token):
        charges.append(5)

    @durable_execution
    async def handler(event, ctx):
        await ctx.step(keyed, 1)
        await ctx.step(charge)

    report = await explore(handler, setup=lambda _: charges.clear(), outcome=lambda _: sum(charges))

    (repeat,), (difference,) = report.ran_twice, report.differing
    assert f"step 'charge' ({__file__}:" in repeat.message
    assert repeat.disturbance == "a crash before checkpoint 2 (SUCCEED of the step 'charge')"
    assert difference.message == "The outcome was 10, not 5."
    assert "Runtime.ExitError" in difference.timeline
    assert not await explore(handler)  # also with no view of the effect


async def test_retries_checks_and_at_most_once_steps_are_not_repeats():
    async def flaky(step, token):
        if step.attempt < 2:
            raise ConnectionError
        return bool(step.idempotency_key)

    async def once(step, token):
        pass

    @durable_execution
    async def handler(event, ctx):
        await ctx.step(flaky, retry=Retry(jitter=False))
        await ctx.wait_for_condition(lambda state, step, token: True)
        await ctx.step(once, at_most_once=True)

    report = await explore(handler, timings=0)

    assert report.ok, report


async def test_a_result_that_depends_on_completion_order_is_caught():
    @durable_execution
    async def handler(event, ctx):
        tasks = [asyncio.create_task(ctx.step(keyed, name)) for name in "ab"]
        return [await task for task in asyncio.as_completed(tasks)]

    assert await explore(handler, timings=0)
    (finding,) = (await explore(handler)).differing
    assert finding.message == "The outcome was ['b', 'a'], not ['a', 'b']."
    assert (await explore(handler, seed=finding.seed)).differing[0].message == finding.message


async def test_an_unanswered_callback_names_the_remedy():
    @durable_execution
    async def handler(event, ctx):
        await (await ctx.create_callback(name="approval")).result()

    with pytest.raises(WorkflowStuckError, match=r"'approval'.*mock_callback"):
        await explore(handler)


def mailer():
    sent = []

    @durable_execution
    async def handler(event: int | None, ctx):
        ctx.logger.info("mailing")
        await ctx.step(lambda step, token: sent.append("Welcome"), name="mail")

    return handler, sent


async def test_an_outcome_may_be_a_fakes_own_list():
    handler, sent = mailer()

    report = await explore(handler, setup=lambda runner: sent.clear(), outcome=lambda execution: {"sent": sent})

    assert "['Welcome', 'Welcome']}, not {'sent': ['Welcome']}" in report.differing[0].message


async def test_setup_and_outcome_may_be_coroutines():
    handler, sent = mailer()

    async def setup(runner):
        runner.mock_step("mail")

    async def outcome(execution):
        return execution.status

    assert await explore(handler, setup=setup, outcome=outcome, timings=0)
    assert sent == []


@pytest.mark.parametrize(
    ("options", "cause"), [({"payload": "not a number"}, "fails before its first"), ({"seed": 500}, "never gets to")]
)
async def test_an_exploration_that_would_disturb_nothing_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        await explore(mailer()[0], **options)


async def test_overlapping_explorations_leave_the_process_as_it_was(capsys):
    handler, state = mailer()[0], random.getstate()

    await asyncio.gather(explore(handler, timings=0), explore(handler, timings=4))
    await LocalRunner(handler).run()

    assert random.getstate() == state
    assert capsys.readouterr().out.count("mailing") == 1
