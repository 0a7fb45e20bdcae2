"""`deadline_margin`: an invocation gives way before the function's timeout, and the next one goes on."""

import asyncio

import pytest

from durable_execution import CancellationToken, Retry, TerminationReason, durable_execution
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner

from ..cancellation.stories import every_kind, logs, note, operate, running_kinds
from .support import echo, edit_events, intercept, invocation_errors, service, took


def runner(workflow, margin=10, latency=0, **options):
    handler = durable_execution(workflow, deadline_margin=margin, **options)
    return LocalRunner(handler, function_timeout=60, latency=latency)


def endings(execution):
    """The waits by which invocations gave way, and then the errors by which any failed."""
    resumed = [operation.subtype for operation in execution.operations if operation.subtype == "Resume"]
    return resumed + [error["ErrorType"].rpartition(".")[2] for error in invocation_errors(execution)]


async def finish(execution, kind):
    if kind == "submitter":
        await execution.advance(120)
        await (await execution.callback()).succeed("done")
    return await execution.wait()


async def test_it_is_off_by_default():
    async def workflow(event, ctx):
        return await ctx.step(echo, "done", 59.9)

    execution = await LocalRunner(durable_execution(workflow), function_timeout=60).run()
    assert (execution.result, execution.invocations) == ("done", 1)


@every_kind
async def test_the_reason_reaches_a_coroutine_at_the_margin(kind):
    heard = []

    async def workflow(event, ctx):
        async def body(token):
            seconds = 0 if heard else 600
            try:
                await (ctx.step(lambda *_: asyncio.sleep(seconds)) if kind == "context" else asyncio.sleep(seconds))
            finally:
                if not heard:
                    heard.append((token.reason, ctx.lambda_context.get_remaining_time_in_millis()))
            return "done"

        return await operate(kind, ctx, body, retry=Retry.NEVER)

    execution = await finish(await runner(workflow).start(), kind)
    assert heard == [(TerminationReason.DEADLINE, pytest.approx(10_000, abs=50))]
    assert (execution.result, endings(execution)) == ("done", ["Resume"])


@running_kinds
async def test_the_reason_reaches_a_blocking_body(kind):
    heard = []

    def body(token):
        if not heard:
            try:
                token.sleep(600)
            finally:
                heard.append(token.reason)
        return "done"

    async def workflow(event, ctx):
        return await operate(kind, ctx, body, retry=Retry.NEVER)

    execution = await finish(await runner(workflow).start(), kind)
    assert heard == [TerminationReason.DEADLINE]
    assert (execution.result, endings(execution)) == ("done", ["Resume"])


async def test_a_long_workflow_goes_on_through_many_invocations_without_using_an_attempt():
    attempts, finished = [], []

    async def work(step, token, index):
        attempts.append(step.attempt)
        await asyncio.sleep(30)
        finished.append(index)

    async def workflow(event, ctx):
        for index in range(12):
            await ctx.step(work, index, retry=Retry.NEVER)

    execution = await runner(workflow).run()
    assert (execution.status, finished, set(attempts)) == ("SUCCEEDED", list(range(12)), {1})
    assert endings(execution) == ["Resume"] * 11


@pytest.mark.parametrize("seconds", [49.9, 54], ids=["just before the margin", "within the grace"])
async def test_finished_work_is_flushed_and_nothing_new_starts(seconds):
    effects = []

    async def work(step, token):
        await asyncio.sleep(seconds)
        effects.append("work")

    async def workflow(event, ctx):
        effects.append("invoked")
        await ctx.step(work, interrupt=False)
        await note(ctx, effects, "next")

    execution = await runner(workflow, latency=1).run()
    assert (effects, endings(execution)) == (["invoked", "work", "invoked", "next"], ["Resume"])


@pytest.mark.parametrize(("grace", "given"), [(1, 1), (100, 5)])
async def test_a_deaf_body_gets_at_most_half_the_margin(grace, given, capsys):
    runs = []

    def deaf(step, token):
        runs.append(step.attempt)
        if len(runs) == 1:
            CancellationToken().sleep(600)

    async def workflow(event, ctx):
        await ctx.step(deaf)

    execution = await runner(workflow, cancel_grace=grace).run()
    [end, _] = [event for event in execution.history if "InvocationCompletedDetails" in event]
    assert end["EventTimestamp"] - execution.history[0]["EventTimestamp"] == pytest.approx(50 + given, abs=0.3)
    assert (runs, endings(execution)) == ([1, 1], ["Resume"])
    assert "Abandoned the step 'deaf'" in logs(capsys, "WARNING")[0]["message"]


async def test_the_deadline_is_no_failure_to_workflow_code():
    effects = []

    async def workflow(event, ctx):
        try:
            async with ctx.saga() as saga:
                saga.on_failure(lambda step, token: effects.append("undone"))
                await ctx.step(echo, None, 30)
                async with ctx.shield():
                    return await ctx.step(echo, "done", 30)
        except Exception:
            effects.append("caught")

    execution = await runner(workflow).run()
    assert (execution.result, effects, endings(execution)) == ("done", [], ["Resume"])


async def test_a_batch_resumes_with_no_item_cancelled():
    async def workflow(event, ctx):
        batch = await ctx.map(range(6), lambda ctx, token, item: ctx.step(echo, item, 30), max_concurrency=2)
        return batch.results

    execution = await runner(workflow).run()
    assert (execution.result, endings(execution)) == (list(range(6)), ["Resume"] * 2)


async def test_an_at_most_once_attempt_counts_as_interrupted():
    async def workflow(event, ctx):
        await ctx.step(echo, None, 55, at_most_once=True, retry=Retry.NEVER)

    execution = await runner(workflow).run()
    assert (execution.error.type, endings(execution)) == ("StepInterruptedError", ["Resume"])


async def test_giving_way_costs_a_second_and_no_back_off():
    async def workflow(event, ctx):
        for _ in range(30):
            await ctx.step(echo, None, 30)

    execution = await runner(workflow).run()
    assert endings(execution) == ["Resume"] * 29
    assert took(execution, 29 * 51 + 30, within=0.5)


async def test_a_step_that_can_never_fit_ends_in_an_error_that_says_so():
    async def workflow(event, ctx):
        await ctx.step(echo, None, 55)

    execution = await runner(workflow).run()
    assert endings(execution)[:21] == ["Resume"] * 20 + ["InvocationRetry"]
    assert "split it" in execution.error.message


async def test_an_invocation_that_cannot_store_the_wait_raises():
    async def workflow(event, ctx):
        return [await ctx.step(echo, number, 30) for number in range(2)]

    def refuse_the_wait(request, send):
        if any(update["SubType"] == "Resume" for update in request["Updates"]):
            raise ServiceError(500, "ServiceException", "down")
        return send()

    intercept(made := runner(workflow), refuse_the_wait)
    execution = await made.run()
    assert (execution.result, endings(execution)) == ([0, 1], ["InvocationRetry"])


async def test_a_wait_costs_no_more_invocations_than_without_a_margin():
    async def workflow(event, ctx):
        await ctx.wait(3600)

    execution = await runner(workflow).run()
    assert (execution.invocations, endings(execution)) == (2, [])
    assert took(execution, 3600)


async def test_a_step_that_never_fits_fails_the_execution_without_using_an_attempt():
    async def workflow(event, ctx):
        await ctx.step(echo, None, 55)

    execution = await runner(workflow).run()
    assert (execution.status, execution.operation("echo").attempts) == ("FAILED", 0)
    assert "timeout is near" in execution.error.message


@pytest.mark.parametrize("margin", [60, 61])
async def test_a_margin_that_leaves_no_time_fails_the_execution(margin):
    effects = []

    async def workflow(event, ctx):
        effects.append("ran")

    execution = await runner(workflow, margin).run()
    assert (execution.error.type, execution.invocations, effects) == ("ValueError", 1, [])
    assert "Lower deadline_margin" in execution.error.message


@pytest.mark.parametrize("margin", [-1, "10", True, float("nan")])
def test_a_bad_margin_is_refused_at_decoration(margin):
    with pytest.raises((TypeError, ValueError), match="deadline_margin"):
        durable_execution(deadline_margin=margin)


async def test_a_history_that_is_slow_to_load_costs_an_invocation_but_not_the_execution():
    async def workflow(event, ctx):
        await asyncio.gather(*(ctx.step(echo, index) for index in range(20)))
        await ctx.wait(60)
        return "done"

    slow, page_sizes = runner(workflow, margin=30, latency=2), iter([1000, 1, 1000])
    service(slow).first_page_size = 0
    edit_events(slow, lambda event: setattr(service(slow), "page_size", next(page_sizes)))
    execution = await slow.run()
    assert (execution.status, endings(execution)) == ("SUCCEEDED", ["Resume"])
