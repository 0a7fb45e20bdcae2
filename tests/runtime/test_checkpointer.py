"""What goes to the service, and what happens when it refuses."""

import asyncio
import itertools
import json

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.protocol.limits import BATCH_BYTES, BATCH_UPDATES, KB, MB
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner
from tests.runtime.support import actions, echo, intercept, invocation_errors, refuse, run, service, watch

IPV = "InvalidParameterValueException"
PASSING = [
    ServiceError(429, "TooManyRequestsException", "Slow down"),
    ServiceError(500, "ServiceException", "Oops"),
    ServiceError(503, "503", ""),
    ServiceError(0, "ConnectionError", "Reset"),
]
PERMANENT = [
    *(
        ServiceError(502, f"KMS{kind}Exception", "Key")
        for kind in ("AccessDenied", "Disabled", "InvalidState", "NotFound")
    ),
    ServiceError(400, IPV, "Illegal update"),
    ServiceError(403, "AccessDeniedException", "Not allowed"),
    ServiceError(413, "RequestTooLargeException", "Too large"),
]


class Shop:
    """Two steps, the first in a child context, in a workflow that would hide any error it saw."""

    def __init__(self, **options):
        self.ran = []
        self.caught = []

        async def work(step, token, label):
            self.ran.append(label)

        async def child(ctx, token):
            await ctx.step(work, "charge", name="charge")

        @durable_execution
        async def handler(event, ctx):
            try:
                await ctx.run_in_child_context(child)
                await ctx.step(work, "ship", name="ship")
            except Exception as error:
                self.caught.append(error)
            return "done"

        self.runner = LocalRunner(handler, **options)


def fan_out(values, seconds=lambda index: 0, **options):
    @durable_execution
    async def handler(event, ctx):
        steps = (ctx.step(echo, value, seconds(index)) for index, value in enumerate(values))
        return await asyncio.gather(*steps) == list(values)

    return LocalRunner(handler, **options)


async def test_a_quick_step_is_one_call():
    @durable_execution
    async def handler(event, ctx):
        await ctx.step(echo, 1, name="a")
        await ctx.step(echo, 1, 0.01, name="b")

    runner = LocalRunner(handler)
    calls = watch(runner)
    await runner.run()

    assert list(map(actions, calls)) == [[("a", "START"), ("a", "SUCCEED")], [("b", "START"), ("b", "SUCCEED")]]


async def test_a_slow_step_sends_its_start_within_50_ms():
    runner = fan_out([1], lambda index: 10)
    calls = watch(runner)
    await runner.run()

    assert list(map(actions, calls)) == [[("echo", "START")], [("echo", "SUCCEED")]]
    assert calls[0]["at"] <= 0.05


async def test_one_call_is_in_flight_and_the_rest_share_the_next():
    runner = fan_out(range(100), lambda index: index * 0.005, latency=0.1)
    calls = watch(runner)
    execution = await runner.run()

    assert (execution.result, execution.invocations) == (True, 1)
    assert 3 < len(calls) < 8
    assert all(later["at"] - earlier["at"] >= 0.0999 for earlier, later in itertools.pairwise(calls))
    assert (
        len({call["CheckpointToken"] for call in calls}) == len({call["ClientToken"] for call in calls}) == len(calls)
    )


async def test_batches_are_filled_to_the_count_limit():
    runner = fan_out(range(500))
    calls = watch(runner)

    assert (await runner.run()).result is True
    assert [len(call["Updates"]) for call in calls] == [BATCH_UPDATES] * (1000 // BATCH_UPDATES)


@pytest.mark.parametrize("text", ["x" * 200 * KB, "é" * 40 * KB, '"' * 100 * KB], ids=["ascii", "accents", "quotes"])
async def test_batches_stay_under_the_size_limit(text):
    runner = fan_out([text] * 12)
    calls = watch(runner)

    assert (await runner.run()).result is True
    assert len(calls) > 1
    assert max(len(json.dumps(call, ensure_ascii=False).encode()) for call in calls) <= BATCH_BYTES


async def test_an_update_over_the_size_limit_goes_alone():
    @durable_execution
    async def handler(event, ctx):
        return await asyncio.gather(ctx.step(echo, 1), ctx.invoke("count", "x" * 900 * KB, name="big"), ctx.wait(1))

    runner = LocalRunner(handler, {"count": lambda event, context: len(event)})
    calls = watch(runner)

    assert (await runner.run()).result == [1, 900 * KB, None]
    assert [("big", "START")] in map(actions, calls)


@pytest.mark.parametrize(("first_page", "page"), [(0, 1000), (0, 1), (1, 2), (None, 3)])
async def test_paging_changes_nothing(first_page, page):
    ran = []

    async def work(step, token, number):
        ran.append(number)
        return number

    @durable_execution
    async def handler(event, ctx):
        numbers = await asyncio.gather(*(ctx.step(work, number) for number in range(event)))
        await asyncio.gather(ctx.wait(5), ctx.wait(5))
        return numbers

    runner = LocalRunner(handler)
    service(runner).first_page_size, service(runner).page_size = first_page, page
    execution = await runner.run(7)

    assert execution.result == ran == list(range(7))
    assert execution.invocations == 2


@pytest.mark.parametrize("first_page", [0, None], ids=["of the event", "of a reply"])
@pytest.mark.parametrize(
    ("error", "status", "invocations"),
    [
        (PASSING[0], "SUCCEEDED", 1),
        (ServiceError(400, IPV, "Invalid checkpoint token"), "SUCCEEDED", 2),
        (PERMANENT[0], "FAILED", 1),
    ],
    ids=str,
)
async def test_a_failed_page_is_treated_like_a_failed_checkpoint(first_page, error, status, invocations):
    runner = fan_out(range(5))
    errors, get_state = [error], service(runner).get_state

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return get_state(*arguments)

    service(runner).first_page_size, service(runner).page_size, service(runner).get_state = first_page, 2, fail_once
    execution = await runner.run()

    assert (execution.status, execution.invocations, errors) == (status, invocations, [])


async def test_a_lost_reply_is_asked_for_again_with_the_same_request():
    shop, seen = Shop(), []

    def lose_each_first_reply(request, send):
        reply = send()
        seen.append(request)
        if len(seen) % 2:
            raise ServiceError(0, "ReadTimeoutError", "No reply")
        return reply

    intercept(shop.runner, lose_each_first_reply)
    execution = await shop.runner.run()

    assert (execution.result, execution.invocations, shop.ran) == ("done", 1, ["charge", "ship"])
    assert seen[0::2] == seen[1::2]


@pytest.mark.parametrize("error", PASSING, ids=str)
async def test_a_passing_fault_is_retried_within_the_invocation(error):
    shop = Shop()
    refuse(shop.runner, error, times=5)
    execution = await shop.runner.run()

    assert (execution.result, execution.invocations, shop.ran) == ("done", 1, ["charge", "ship"])


@pytest.mark.parametrize(
    ("error", "times"),
    [
        *((error, 6) for error in PASSING),
        *((ServiceError(400, IPV, text), 1) for text in ("Invalid checkpoint token", "INVALID Checkpoint Token: x")),
    ],
    ids=str,
)
async def test_a_lasting_fault_or_a_stale_token_fails_only_the_invocation(error, times):
    shop = Shop()
    refuse(shop.runner, error, times)
    execution = await shop.runner.run()

    assert (execution.result, execution.invocations, shop.caught) == ("done", 2, [])
    assert shop.ran == ["charge", "charge", "ship"]
    assert {each.status for each in execution.operations} == {"SUCCEEDED"}
    [reported] = invocation_errors(execution)
    assert error.code in reported["ErrorMessage"]


@pytest.mark.parametrize("error", PERMANENT, ids=str)
async def test_a_permanent_refusal_fails_the_execution_with_no_further_call(error):
    shop = Shop()
    refuse(shop.runner, error)
    calls = watch(shop.runner)
    execution = await shop.runner.run()

    assert (execution.status, execution.invocations, len(calls)) == ("FAILED", 1, 1)
    assert (shop.ran, shop.caught) == (["charge"], [])
    assert str(error) in execution.error.message


@pytest.mark.parametrize("paused_at", ["charge", "ship"])
async def test_a_reply_with_no_token_suspends_with_no_further_call(paused_at):
    shop = Shop(latency=1)
    execution = await shop.runner.start()

    def pause(request, send):
        if (paused_at, "SUCCEED") in actions(request):
            service(shop.runner).pause(execution.arn)
        return send()

    intercept(shop.runner, pause)
    calls = watch(shop.runner)
    await execution.advance(60)

    assert (execution.status, invocation_errors(execution)) == ("PAUSED", [])
    assert actions(calls[-1])[-1] == (paused_at, "SUCCEED")
    assert shop.ran[-1] == paused_at

    service(shop.runner).resume(execution.arn)
    await execution.wait()

    assert (execution.result, shop.ran) == ("done", ["charge", "ship"])


async def test_a_reply_that_repeats_finished_operations_is_harmless():
    shop, earlier = Shop(), {}

    def repeat(request, send):
        reply = send()
        earlier.update({each["Id"]: each for each in reply["NewExecutionState"]["Operations"]})
        return {**reply, "NewExecutionState": {"Operations": list(earlier.values()) * 2, "NextMarker": ""}}

    intercept(shop.runner, repeat)
    execution = await shop.runner.run()

    assert (execution.result, execution.invocations, shop.ran) == ("done", 1, ["charge", "ship"])


async def test_a_reply_that_leaves_out_a_result_does_not_run_the_step_again():
    shop = Shop()
    intercept(shop.runner, lambda request, send: {**send(), "NewExecutionState": {"Operations": []}})
    execution = await shop.runner.run()

    assert (execution.result, shop.ran) == ("done", ["charge", "ship"])


async def test_a_result_too_large_for_the_reply_is_checkpointed():
    text = '"' * 2 * MB  # 4 MB as a result, and 8 MB once that is quoted in the reply

    @durable_execution
    async def handler(event, ctx):
        return text

    runner = LocalRunner(handler)
    calls = watch(runner)
    execution = await runner.run()

    assert (execution.result == text) is True
    assert [(update["Type"], update["Action"]) for call in calls for update in call["Updates"]] == [
        ("EXECUTION", "SUCCEED")
    ]


async def test_a_large_result_whose_checkpoint_fails_is_not_replaced_by_an_empty_one():
    @durable_execution
    async def handler(event, ctx):
        return '"' * 2 * MB

    runner = LocalRunner(handler)
    refuse(runner, PASSING[1], times=6)
    execution = await runner.run()

    assert (len(execution.result), execution.invocations) == (2 * MB, 2)


async def test_a_result_too_large_for_the_service_fails_and_names_the_remedy():
    async def workflow(event, ctx):
        return "x" * 6 * MB

    execution = await run(workflow)

    assert (execution.status, execution.invocations) == ("FAILED", 1)
    assert "S3" in execution.error.message


@pytest.mark.parametrize("in_step", [False, True])
async def test_a_huge_error_is_cut_to_fit(in_step):
    async def fail(*_):
        raise ValueError("é" * 4 * MB)

    async def workflow(event, ctx):
        await (ctx.step(fail, retry=Retry.NEVER) if in_step else fail())

    execution = await run(workflow)

    assert (execution.error.type, execution.invocations) == ("ValueError", 1)
    assert execution.error.message.startswith("ééé")
