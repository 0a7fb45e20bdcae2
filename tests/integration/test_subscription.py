"""The subscription on the virtual clock, whatever `--stack` says."""

from datetime import UTC, datetime, timedelta

import pytest

from durable_execution.testing import LocalRunner
from integration_functions.workflows.subscription import Account, ChangePlan, Leave, subscription

DAY = timedelta(days=1)


def bills(execution):
    return [each for each in execution.operations if str(each.name).startswith("bill-")]


async def test_five_years_have_sixty_bills_each_on_its_day():
    runner = LocalRunner(subscription, strict=True)
    execution = await runner.start(Account("ada", "basic"))
    await execution.advance(715 * DAY)
    changed = await execution.ask(ChangePlan("pro"), result_type=Account)
    await execution.advance(1095 * DAY)

    left = await execution.ask(Leave("moving"), result_type=Account)
    await execution.wait()

    assert (changed.bills, left.bills, left.paid_cents) == (24, 60, 24 * 900 + 36 * 2900)
    assert execution.result == left == runner.client.published(execution.arn, result_type=Account)
    assert len(execution.chain) >= 6
    assert [each.name for each in bills(execution)] == [f"bill-{number}" for number in range(1, 61)]
    for months, each in enumerate(bills(execution)):
        due = Account("ada", "basic", since=left.since, bills=months).next_bill()
        assert timedelta(0) <= each.started_at - due < timedelta(seconds=2)


def test_a_short_month_does_not_move_later_bills():
    since = datetime(2027, 12, 31, tzinfo=UTC)

    days = [str(Account("ada", "basic", since=since, bills=count).next_bill().date()) for count in range(4)]

    assert days == ["2027-12-31", "2028-01-31", "2028-02-29", "2028-03-31"]


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_crash_at_the_last_bill_of_an_execution_neither_skips_nor_doubles_it(when):
    runner = LocalRunner(subscription).crash(**{when: "bill-2"})
    execution = await runner.start(Account("ada", "basic", period_seconds=86_400, bills_per_execution=2))

    await execution.advance(2.5 * DAY)

    assert [each.name for each in bills(execution)] == ["bill-1", "bill-2", "bill-3"]
    assert (execution.published["paid_cents"], len(execution.chain)) == (2700, 2)


async def test_bills_that_fell_due_in_a_pause_come_before_a_later_leave():
    execution = await LocalRunner(subscription).start(Account("ada", "basic", 86_400, bills_per_execution=2))
    await execution.pause()
    await execution.advance(4.5 * DAY)
    await execution.send(Leave("moving"))

    await execution.resume()
    await execution.wait()

    assert (execution.result.bills, len(execution.chain)) == (5, 3)


async def test_a_period_longer_than_an_execution_can_last_is_billed():
    execution = await LocalRunner(subscription).start(Account("ada", "basic", period_seconds=400 * 86_400))

    await execution.advance(401 * DAY)

    assert (execution.status, execution.published["bills"], len(execution.chain)) == ("RUNNING", 2, 2)


async def test_a_period_of_zero_is_refused():
    execution = await LocalRunner(subscription).run({"customer": "ada", "plan": "basic", "period_seconds": 0})

    assert "period_seconds is 0" in execution.error.message
