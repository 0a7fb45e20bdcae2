import asyncio
from decimal import Decimal

import pytest

from durable_execution import ConditionNotMetError, Retry, SerializationError

from .harness import PAYLOAD_LIMIT, crash_at, details, error_of, retry_delays, run, value_of
from .kinds import Declined, each_depth

STEADY = Retry(attempts=10, delay=10, factor=1, jitter=False)


def count_to(ctx, goal, seen, *, seconds=0, **options):
    async def count(state, step, token):
        seen.append((state, step.attempt))
        await asyncio.sleep(seconds)
        return state + 1

    return ctx.wait_for_condition(count, initial_state=0, until=lambda n: n >= goal, **{"poll": STEADY, **options})


@each_depth
async def test_each_check_gets_the_state_of_the_last(depth):
    seen = []

    value, execution = await value_of(lambda ctx: count_to(ctx, 3, seen), depth=depth)

    assert (value, seen) == (3, [(0, 1), (1, 2), (2, 3)])
    assert retry_delays(execution) == [10, 10]


async def test_by_default_it_starts_from_none_and_ends_on_a_true_state():
    seen = []

    def check(state, step, token, answers):
        seen.append(state)
        return answers[step.attempt - 1]

    value, _ = await value_of(lambda ctx: ctx.wait_for_condition(check, [0, "", None, "ready"]))

    assert (value, seen) == ("ready", [None, 0, "", None])


async def test_state_keeps_its_types_between_polls():
    async def add(state, step, token):
        return (*state, Decimal(step.attempt))

    value, _ = await value_of(lambda ctx: ctx.wait_for_condition(add, initial_state=(), until=lambda s: len(s) == 2))

    assert repr(value) == "(Decimal('1'), Decimal('2'))"


async def test_a_poll_function_sees_the_state_and_sets_the_delay():
    asked = []

    def poll(state, attempt):
        asked.append((state, attempt))
        return state * 100

    _, execution = await value_of(lambda ctx: count_to(ctx, 3, [], poll=poll))

    assert (asked, retry_delays(execution)) == ([(1, 1), (2, 2)], [100, 200])


@each_depth
@pytest.mark.parametrize("poll", [Retry(attempts=3), lambda state, attempt: 1 if attempt < 3 else None])
async def test_a_condition_that_is_never_met_says_so_after_its_last_check(poll, depth):
    seen = []

    error, execution = await error_of(lambda ctx: count_to(ctx, 99, seen, poll=poll), ConditionNotMetError, depth=depth)

    assert (len(seen), len(retry_delays(execution)), len(details(execution, "StepFailed"))) == (3, 2, 1)
    assert error.attempts == 3
    assert "'count' was not met in 3 attempts" in str(error)


async def test_a_condition_met_on_its_last_check_succeeds():
    assert (await value_of(lambda ctx: count_to(ctx, 3, [], poll=Retry(attempts=3))))[0] == 3


async def test_the_default_gives_up_after_sixty_checks():
    execution = await run(lambda ctx: count_to(ctx, 99, [], poll=None))

    assert execution.error.exception.attempts == 60
    assert max(retry_delays(execution)) <= 300


@pytest.mark.parametrize("faulty", ["check", "until", "poll"])
async def test_an_error_in_any_of_its_functions_fails_it_at_once(faulty):
    def unless_faulty(who, state, value):
        if who == faulty and state == 2:
            raise Declined(who)
        return value

    def workflow(ctx):
        return ctx.wait_for_condition(
            lambda state, step, token: unless_faulty("check", step.attempt, step.attempt),
            until=lambda state: unless_faulty("until", state, False),
            poll=lambda state, attempt: unless_faulty("poll", state, 1),
            name="job",
        )

    error, execution = await error_of(workflow, Declined)

    assert (error.code, execution.operation("job").attempts) == (faulty, 2)


@pytest.mark.parametrize("seconds", [0, 2])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("action", "occurrence", "poll"), [("RETRY", 1, 1), ("RETRY", 2, 2), ("SUCCEED", 1, 3)])
async def test_a_crash_repeats_at_most_one_check_and_loses_no_state(action, occurrence, poll, stored, seconds):
    seen = []

    value, _ = await value_of(
        lambda ctx: count_to(ctx, 3, seen, seconds=seconds),
        prepare=lambda runner: crash_at(runner, action, name="count", occurrence=occurrence, stored=stored),
    )

    repeated = [] if stored else [(poll - 1, poll)]
    assert (value, seen) == (3, sorted([(0, 1), (1, 2), (2, 3), *repeated]))


async def test_a_function_timeout_in_a_later_check_loses_no_state():
    seen = []

    async def count(state, step, token):
        seen.append(state)
        if len(seen) == 2:
            await asyncio.sleep(60)
        return state + 1

    value, _ = await value_of(
        lambda ctx: ctx.wait_for_condition(count, initial_state=0, until=lambda n: n == 3), function_timeout=30
    )

    assert (value, seen) == (3, [0, 1, 1, 2])


async def test_polls_go_on_while_a_sibling_holds_the_invocation_open():
    seen = []

    async def workflow(ctx):
        return await asyncio.gather(count_to(ctx, 3, seen), ctx.step(lambda step, token: asyncio.sleep(60)))

    execution = await run(workflow)

    assert (execution.result, execution.invocations, seen) == ([3, None], 1, [(0, 1), (1, 2), (2, 3)])


@each_depth
async def test_state_that_no_longer_decodes_fails_it_and_polling_does_not_restart(depth):
    seen, deployments = [], []

    class Versioned:
        def __init__(self):
            deployments.append(self)

        def serialize(self, value):
            return str(value)

        def deserialize(self, text):
            if self is not deployments[0]:
                raise ValueError("old format")
            return int(text)

    error, execution = await error_of(
        lambda ctx: count_to(ctx, 3, seen, serializer=Versioned()), SerializationError, depth=depth
    )

    assert seen == [(0, 1)]
    assert "'count'" in str(error) and "old format" in str(error)
    assert execution.operation("count").status == "FAILED"


async def test_state_that_outgrows_the_limit_fails_it():
    async def grow(state, step, token):
        return state + "x" * (PAYLOAD_LIMIT // 2)

    error, execution = await error_of(
        lambda ctx: ctx.wait_for_condition(grow, initial_state="", until=lambda state: False), SerializationError
    )

    assert "'grow'" in str(error)
    assert execution.operation("grow").attempts == 2
