import pytest

from durable_execution.operations.bulk.backlog import Backlog
from durable_execution.operations.bulk.shift import Shift
from durable_execution.operations.bulk.timing import Pace
from durable_execution.runtime import Item
from durable_execution.runtime.work.attempts import Attempt
from tests.replay.programs import BULK_SEEDS

from .breaches import Breach
from .schedules import Schedule
from .simulation import simulate
from .test_simulation import fail_when_cancelled

RESTING = BULK_SEEDS + 4


async def test_no_fault_at_any_call_breaks_an_invariant():
    tally = await simulate(RESTING)

    assert (tally.problems, tally.counts["with a map_steps that rested"] > 0) == ([], True)


def forget_the_pages(backlog, total, pages, *, begin=Backlog.__init__):
    begin(backlog, total, ())


def save_nothing_at_a_cancel(shift, *, cancel=Shift.cancel):
    shift._book.is_closed = True
    cancel(shift)


def begin_with_credit(pace, rate, now, *, has_credit, begin=Pace.__init__):
    begin(pace, rate, now, has_credit=True)


def key_for_each_attempt(item):
    return f"{item.operation.stem}/{item.item}/{item.attempt_number}"


BROKEN_RULES = {
    Breach.RECOMPUTED: (Backlog, "__init__", forget_the_pages, "1000000,2:crash_after"),
    Breach.LOST: (Shift, "cancel", save_nothing_at_a_cancel, "1000047,2:crash_after"),
    Breach.KEY: (Item, "stem", property(key_for_each_attempt), "1000001,2:crash_after"),
    Breach.RATE: (Pace, "__init__", begin_with_credit, "1000013,2:crash_after"),
    Breach.CANCELLED: (Attempt, "_stopped", fail_when_cancelled, "1000022,2:crash_after"),
}


@pytest.mark.parametrize("breach", BROKEN_RULES, ids=lambda breach: breach.name)
async def test_a_broken_rule_is_caught_by_its_invariant(monkeypatch, breach):
    *change, text = BROKEN_RULES[breach]
    schedule = Schedule.parse(text)
    with monkeypatch.context() as runtime:
        runtime.setattr(*change)
        problems = (await simulate(schedule.seed, schedule)).problems

    assert [detail for _, broken, detail in problems if broken is breach and "item " in detail], problems
    assert (await simulate(schedule.seed, schedule)).problems == []
