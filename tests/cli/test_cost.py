"""The estimate that `run` and `show` print."""

import json

import pytest

from durable_execution import durable_execution
from durable_execution.cli.main import main

from .show_samples import event, history, invocation, save
from .test_run_messages import run  # noqa: F401


@durable_execution
async def polling(event, ctx):
    return await ctx.wait_for_condition(
        lambda count, step, token: count + 1, initial_state=0, until=lambda count: count == 5, name="ready"
    )


def test_run_and_show_agree_and_leave_the_result_alone(run, tmp_path, capsys):  # noqa: F811
    handler, file = f"{__name__}:polling", str(tmp_path / "history.json")

    done = run(handler, "--save-history", file)
    assert main(["show", file]) == 0

    assert done.stdout == "5\n"
    assert "wait for condition ready: 5 operations" in done.stderr
    assert "\n".join(done.stderr.splitlines()[-5:-1]) in capsys.readouterr().out
    quiet = run(handler, "--json", "--quiet", "--memory", "256")
    cost = json.loads(quiet.stdout)["cost"]
    assert (quiet.stderr, cost["operations"], cost["invocations"], cost["memory_mb"]) == ("", 6, 5, 256)


def test_shows_json_gains_the_cost_and_is_still_a_history(tmp_path, capsys):
    events = history(event("StepSucceeded", 1, "a", name="work"), invocation(0, 10))

    assert main(["show", save(events, tmp_path), "--json", "--memory", "2048"]) == 0
    (again := tmp_path / "again.json").write_text(printed := capsys.readouterr().out)

    assert (json.loads(printed)["Events"], json.loads(printed)["Cost"]["gb_seconds"]) == (events, 20)
    assert main(["show", str(again)]) == 0
    assert "Estimated cost: $0.00018, at 1,024 MB" in capsys.readouterr().out


@pytest.mark.parametrize("size", ["1", "127", "1GB"])
def test_a_bad_memory_size_is_refused(size, capsys):
    assert main(["show", "history.json", "--memory", size]) == 2
    assert "Give 128 or more megabytes" in capsys.readouterr().err
