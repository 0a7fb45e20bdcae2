import pytest

from durable_execution import StepError
from durable_execution.operations.step import Step
from durable_execution.protocol.records import IN_SECONDS, Record
from durable_execution.protocol.transport import Reaction, ServiceError
from durable_execution.runtime.journal.checkpointer import Checkpointer
from durable_execution.runtime.work.attempts import Attempt, Raised

from .breaches import Breach
from .functions import FUNCTIONS
from .schedules import CALLS, KINDS, Schedule, can_strike
from .simulation import Tally, is_random, main, seeds_of, simulate, subject_of

AT_MOST_ONCE, PAGED = 19, 123
"""Random workflows with an at-most-once step, and with a history of several pages."""
QUICK_FUNCTIONS = ("cancellation.termination", "cancellation.race_losers", "order.handler")
QUICK_SHARE = [AT_MOST_ONCE, PAGED, *(seeds_of(name)[0] for name in QUICK_FUNCTIONS)]


async def test_no_fault_at_any_call_breaks_an_invariant():
    total = Tally()
    for seed in QUICK_SHARE:
        total.add(await simulate(seed))

    assert total.problems == []
    assert set(total.struck) == {(kind, call) for kind in KINDS for call in CALLS if can_strike(kind, call)}
    met = ("in which several faults struck", "with an at-most-once attempt", "with a cancelled operation")
    assert all(total.counts[what] for what in met), total.counts


async def test_every_integration_function_ends_as_expected_after_a_crash():
    seeds = {id(subject_of(seed)): seed for seed in range(2 * len(FUNCTIONS)) if not is_random(seed)}
    assert len(seeds) == len(FUNCTIONS)

    for seed in seeds.values():
        assert (await simulate(seed, Schedule(seed, ((0, "crash_after"),)))).problems == []


def hand_on_before_storing(step, action, *, end_attempt=Step.end_attempt, **fields):
    end_attempt(step, action, **fields)
    if action == "SUCCEED":
        wire = {"Status": "SUCCEEDED", "StartTimestamp": 0, "StepDetails": {"Result": fields["Payload"]}}
        step.record = Record(step.update(action) | wire, IN_SECONDS)
        step.deliver()


async def read_only_the_first_page(checkpointer):
    pass


def ignore_at_most_once(step):
    step.announce()
    step.attempt(step.leading)


def send_an_invalid_action(step, action, **fields):
    step.write(step.update("CANCEL"))


def fail_when_cancelled(attempt):
    return Raised(StepError("It was cancelled."))


def leave_the_body_running(attempt, reason):
    attempt._cancelled = True


BROKEN_RULES = {
    Breach.LOST: (Step, "end_attempt", hand_on_before_storing, "steps.chained"),
    Breach.RECOMPUTED: (Checkpointer, "load_history", read_only_the_first_page, "steps.step_wait_step"),
    Breach.RAN_TWICE: (Step, "_launch_at_most_once", ignore_at_most_once, AT_MOST_ONCE),
    Breach.CANCELLED: (Attempt, "_stopped", fail_when_cancelled, "cancellation.race_losers"),
    Breach.HUNG: (Attempt, "cancel", leave_the_body_running, "cancellation.termination"),
    Breach.REFUSED: (Step, "end_attempt", send_an_invalid_action, "steps.basic"),
    Breach.OUTCOME: (ServiceError, "reaction", Reaction.FAIL_EXECUTION, "steps.basic"),
}


@pytest.mark.parametrize("breach", BROKEN_RULES, ids=lambda breach: breach.name)
async def test_a_broken_rule_is_caught_by_its_invariant_and_can_be_reproduced(monkeypatch, breach):
    owner, name, broken, workflow = BROKEN_RULES[breach]
    with monkeypatch.context() as runtime:
        runtime.setattr(owner, name, broken)
        for seed in [workflow] if isinstance(workflow, int) else seeds_of(workflow):
            problems = (await simulate(seed, until=breach)).problems
            if caught := [problem for problem in problems if problem[1] is breach]:
                break
        assert caught
        schedule = Schedule.parse(str(caught[0][0]))
        assert caught[0] in (await simulate(seed, schedule)).problems

    assert (await simulate(seed, schedule)).problems == []


def test_the_command_names_the_schedule_that_went_wrong(monkeypatch, capsys):
    seed = seeds_of("steps.basic")[0]
    assert main(["1", "--first", str(seed)]) == 0
    assert " 0 went wrong" in capsys.readouterr().out

    monkeypatch.setattr(ServiceError, "reaction", Reaction.FAIL_EXECUTION)

    assert main(["1", "--first", str(seed)]) == 1
    assert f"--only {seed},0:throttle (steps.basic): {Breach.LOST}" in capsys.readouterr().out
