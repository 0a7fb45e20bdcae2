import asyncio

import pytest

from durable_execution import InboxClosedError, MessageRefusedError
from durable_execution.client import DurableClient
from integration_functions.workflows.subscription import Account, ChangePlan, Leave
from tests.integration.reading import events, failure

pytestmark = pytest.mark.asyncio(loop_scope="module")
starts = pytest.mark.starts


async def handed_over(execution):
    async with asyncio.timeout(120):
        while len(execution.chain) < 2:
            assert execution.status == "RUNNING"
            await execution.advance(0.2)


def bills(execution):
    return [each.name for each in execution.operations if str(each.name).startswith("bill-")]


def listener_of(execution, stack):
    """The description and the steps of the execution that it invoked."""
    client, [started] = DurableClient(stack.lambda_client), events(execution, "ChainedInvokeStarted")
    arn = started["DurableExecutionArn"]
    return client.describe(arn), [each.name for each in client.operations(arn) if each.subtype == "Step"]


@starts("Subscription:live", Account("ada", "basic", period_seconds=2, bills_per_execution=2))
async def test_a_subscription_takes_messages_across_a_hand_over(execution):
    changed = await execution.ask(ChangePlan("pro"), id="upgrade", result_type=Account)
    await handed_over(execution)

    assert changed.plan == "pro"
    assert await execution.ask(ChangePlan("basic"), id="upgrade", result_type=Account) == changed
    with pytest.raises(MessageRefusedError):
        await execution.ask({"to": "gold"})
    assert execution.published["plan"] == "pro"

    await execution.send(Leave("moving"))
    await execution.wait()

    count = execution.result["bills"]
    assert count >= 2
    assert bills(execution) == [f"bill-{number}" for number in range(1, count + 1)]
    assert execution.result["paid_cents"] == changed.paid_cents + 2900 * (count - changed.bills)
    assert execution.published == execution.result
    with pytest.raises(InboxClosedError):
        await execution.send(ChangePlan("basic"))


@starts("Subscription:live", Account("bo", "basic", period_seconds=600, bills_per_execution=1))
async def test_a_cancel_reaches_the_successor(execution):
    await handed_over(execution)

    assert await execution.cancel("fraud")
    await execution.wait()

    assert failure(execution) == ("ExecutionCanceled", "fraud")
    assert (execution.published["state"], bills(execution), len(execution.chain)) == ("cancelled", ["bill-1"], 2)


@starts("OthersStartAndSend", list("more than a window"))
async def test_an_execution_starts_another_and_sends_to_it(ended, stack):
    heard = await asyncio.to_thread(DurableClient(stack.lambda_client).wait, ended.result, timeout=120)

    assert "".join(heard) == "more than a window"


@starts("OthersGiveUp", "cancel")
async def test_a_cancelled_invoke_waits_for_its_targets_cleanup(ended, stack):
    listener, steps = listener_of(ended, stack)

    assert (ended.result, ended.operation("listen").status) == ("gave up", "FAILED")
    assert (listener.cancelled, steps) == (True, ["hang_up"])


@starts("OthersGiveUp", "stop")
async def test_a_cancelled_invoke_stops_its_target(ended, stack):
    listener, steps = listener_of(ended, stack)

    assert (ended.result, ended.operation("listen").status) == ("gave up", "STOPPED")
    assert (listener.status, steps) == ("STOPPED", [])
