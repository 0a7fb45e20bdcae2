import asyncio
import inspect
import json
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from durable_execution import durable_execution
from durable_execution.client.history import HistoryError
from durable_execution.testing import LocalRunner, replay
from tests.replay.simulation import Simulation, quiet

ran = []


async def work(step, token, value):
    ran.append(value)
    return value


async def pack(ctx, token):
    return await ctx.step(work, "box", name="box")


@durable_execution
async def released(event, ctx):
    await ctx.step(work, {"cents": 5}, name="charge")
    await ctx.run_in_child_context(pack)
    await ctx.wait(3600, name="cool-off")
    return await ctx.step(work, "shipped", name="ship")


@pytest.fixture
async def finished():
    return (await LocalRunner(released).run()).history


@pytest.fixture
async def in_flight():
    return (await LocalRunner(released).start()).history


def line_of(handler, marker):
    lines, first = inspect.getsourcelines(inspect.unwrap(handler))
    return next(first + index for index, line in enumerate(lines) if marker in line)


async def test_unchanged_code_replays_and_runs_no_body(finished, in_flight):
    ran.clear()

    reports = [await replay(released, history) for history in (finished, in_flight)]

    assert [(bool(report), report.replayed, report.unreached) for report in reports] == [(True, 5, ()), (True, 3, ())]
    assert ran == []


async def test_a_step_where_history_has_a_wait_is_named_with_its_line(in_flight):
    @durable_execution
    async def changed(event, ctx):
        await ctx.step(work, 1, name="charge")
        await ctx.run_in_child_context(pack)
        try:
            await ctx.step(work, 1, name="fraud-check")
        except Exception:
            return "hidden"

    report = await replay(changed, in_flight)

    assert not report
    assert (report.divergence.file, report.divergence.line) == (__file__, line_of(changed, "fraud-check"))
    assert "step 'fraud-check'" in report.divergence.message
    assert "wait 'cool-off'" in report.divergence.message


async def test_operations_that_new_code_never_reaches_are_listed(finished):
    @durable_execution
    async def shortened(event, ctx):
        await ctx.step(work, 1, name="charge")
        await ctx.run_in_child_context(pack)

    report = await replay(shortened, finished)

    assert not report.ok
    assert [operation.name for operation in report.unreached] == ["cool-off", "ship"]
    assert "never reached: the step 'ship' (SUCCEEDED)" in str(report)


async def test_moving_an_operation_into_a_task_would_run_it_again_and_is_caught(in_flight):
    @durable_execution
    async def moved(event, ctx):
        async def helper():
            await ctx.step(work, 1, name="charge")

        await asyncio.gather(helper())

    divergence = (await replay(moved, in_flight)).divergence

    assert "It asks for the step 'charge'" in divergence.message
    assert divergence.line == line_of(moved, '"charge"')


async def test_a_result_that_no_longer_fits_its_type_is_a_divergence(in_flight):
    class Receipt(BaseModel):
        cents: int
        currency: str

    @durable_execution
    async def retyped(event, ctx):
        await ctx.step(work, 1, name="charge", result_type=Receipt)

    divergence = (await replay(retyped, in_flight)).divergence

    assert "SerializationError" in divergence.message
    assert divergence.line == line_of(retyped, "result_type")


async def test_work_added_at_the_end_breaks_nothing(finished, in_flight):
    @durable_execution
    async def extended(event, ctx):
        await released.__wrapped__(event, ctx)
        await ctx.step(work, "mail")

    assert await replay(extended, finished)
    assert await replay(extended, in_flight)


async def test_a_change_inside_a_finished_context_matters_only_to_a_deep_replay(finished, in_flight):
    async def repack(ctx, token):
        await ctx.step(work, "box", name="box")
        await ctx.step(work, "tape", name="tape")

    @durable_execution
    async def changed(event, ctx):
        await ctx.step(work, 1, name="charge")
        await ctx.run_in_child_context(repack, name="pack")
        await ctx.wait(3600, name="cool-off")
        await ctx.step(work, 1, name="ship")

    assert await replay(changed, in_flight)
    assert await replay(changed, finished, deep=False)
    for report in (await replay(changed, finished), await replay(changed, in_flight, deep=True)):
        assert "'tape'" in report.divergence.message
        assert report.divergence.line == line_of(repack, '"tape"')


async def test_a_failed_execution_replays_to_the_same_failure():
    async def broken(ctx, token):
        await ctx.step(work, 1)
        raise KeyError("gone")

    @durable_execution
    async def handler(event, ctx):
        return await ctx.run_in_child_context(broken)

    execution = await LocalRunner(handler).run()

    assert execution.error.type == "KeyError"
    report = await replay(handler, execution.history)
    assert (report.ok, report.replayed) == (True, 2)


def as_the_aws_cli_prints(value):
    if isinstance(value, dict):
        return {
            key: datetime.fromtimestamp(member, UTC).astimezone().isoformat()
            if key.endswith("Timestamp")
            else as_the_aws_cli_prints(member)
            for key, member in value.items()
        }
    return [as_the_aws_cli_prints(member) for member in value] if isinstance(value, list) else value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_from_the_aws_cli_is_read_in_either_order(finished, tmp_path, encoding):
    path = tmp_path / "history.json"
    path.write_text(json.dumps(as_the_aws_cli_prints({"Events": finished[::-1]}), indent=4), encoding)

    assert (await replay(released, path)).replayed == 5
    assert (await replay(released, str(path))).ok


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda events: json.dumps(events)[:-40], "cut short"),
        (lambda events: "", "cut short"),
        (lambda events: "[" * 200_000, "nested too deeply"),
        (lambda events: json.dumps({"Events": events[:3], "NextToken": "x"}), "one page"),
        (lambda events: json.dumps(events[:2] + events[3:]), "Event 3 is missing"),
        (lambda events: json.dumps(events + events), "Event 1 repeats"),
        (lambda events: json.dumps({"Status": "RUNNING"}), "list of events"),
        (lambda events: json.dumps([{**events[0], "EventTimestamp": "yesterday"}]), "Entry 1"),
        (lambda events: json.dumps([events[0], {**events[1], "Name": 5}]), "Entry 2.*Name"),
        (lambda events: json.dumps(events).replace('"Truncated": false', '"Truncated": true'), "execution-data"),
    ],
)
async def test_a_spoilt_history_is_refused_with_the_cause(finished, tmp_path, spoil, cause):
    path = tmp_path / "history.json"
    path.write_text(spoil(finished))

    with pytest.raises(HistoryError, match=cause):
        await replay(released, path)


async def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(HistoryError, match="No such file"):
        await replay(released, tmp_path / "absent.json")
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(300 * 2**20)
    with pytest.raises(HistoryError, match="256 MB"):
        await replay(released, tmp_path / "huge.json")


async def test_no_history_of_a_random_workflow_diverges_from_its_own_code():
    with quiet():
        for seed in (seed for seed in range(80) if seed % 4):  # the others are careless
            simulation = await Simulation(seed).run()
            history = simulation.execution.history
            for events in (history, history[: invocation_ends(history)[0]]):
                for deep in (True, False):
                    report = await replay(simulation.handler, events, deep=deep)
                    assert report.ok, (seed, deep, report)


def invocation_ends(history):
    return [event["EventId"] for event in history if event["EventType"] == "InvocationCompleted"]
