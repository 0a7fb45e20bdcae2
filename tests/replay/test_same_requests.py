import copy
import shutil

import pytest

from durable_execution import durable_execution
from durable_execution.testing import LocalRunner
from tests.faults.schedules import TRIES

from .recording import mask_awaited
from .same_requests import HERE, first_difference, main, record

COUNT = 12


def changed_checkout(folder, file, old, new):
    shutil.copytree(HERE / "durable_execution", folder / "durable_execution")
    path = folder / "durable_execution" / file
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
    return str(folder)


@pytest.fixture(scope="module")
def recorded():
    return record(HERE, range(COUNT))


def test_a_package_that_is_only_laid_out_otherwise_sends_the_same(tmp_path, capsys, recorded):
    moved = changed_checkout(tmp_path, "context.py", "\nclass DurableContext", "\n\n\nclass DurableContext")

    assert main([moved, "--count", str(COUNT)]) == 0
    shown = capsys.readouterr().out
    assert f"0 of {COUNT} workflows differ" in shown
    assert " 0 of them" not in shown
    assert "StackTrace" in str(recorded)


def test_a_package_that_behaves_otherwise_is_reported(tmp_path, capsys):
    changed = changed_checkout(tmp_path, "protocol/limits.py", "BATCH_UPDATES", "BATCH_UPDATES = 1\n_UNUSED")

    assert main([changed, "--count", "3"]) == 1
    shown = capsys.readouterr().out
    assert "invocation 1, call " in shown
    assert "--- before\n+++ after" in shown


def test_a_package_that_cannot_run_does_not_pass(tmp_path, capsys):
    broken = changed_checkout(tmp_path, "__init__.py", "__all__ = [", "raise OSError('broken')\n__all__ = [")

    assert main([broken, "--count", "1", "--first", "7"]) == 2
    assert "seed 7 could not be run" in capsys.readouterr().err


def test_a_folder_without_the_package_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
    assert "has no durable_execution package" in capsys.readouterr().err


def test_a_seed_does_not_depend_on_those_before_it(recorded):
    assert record(HERE, range(COUNT - 3, COUNT)) == recorded[-3:]


def test_a_diagnosis_loses_only_the_names_of_our_functions():
    text = "It is at: a (a.py:1) awaiting Queue.get; b (b.py:2) awaiting a future; c (c.py:3) awaiting {}. Move it."

    assert mask_awaited(text.format("Step.result")) == text.format("the package")


def first(events, kind):
    return next(event for event in events if event["event"] == kind)


CHANGES = {
    '"microseconds": -1': lambda events: first(events, "checkpoint").update(microseconds=-1),
    '"Status": "OTHER"': lambda events: first(events, "reply").update(Returned={"Status": "OTHER"}),
    "xxx!": lambda events: first(events, "checkpoint")["Updates"][0].update(Payload="x" * 100 + "!" + "x" * 999),
    "+null": lambda events: events.pop(),
}


@pytest.mark.parametrize("shown", CHANGES)
def test_any_change_to_a_recording_is_shown(recorded, shown):
    before, after = recorded[0], copy.deepcopy(recorded[0])
    assert first_difference(before, after) is None

    CHANGES[shown](next(iter(after.values())))

    assert shown in first_difference(before, after)[1]


@pytest.mark.parametrize(("failures", "invocations"), [(TRIES - 1, 1), (TRIES, 2)])
async def test_the_schedules_know_how_often_a_call_is_tried(failures, invocations):
    @durable_execution
    async def handler(event, ctx):
        await ctx.step(lambda step, token: None)

    execution = await LocalRunner(handler).inject("server_error", times=failures).run()

    assert execution.invocations == invocations
