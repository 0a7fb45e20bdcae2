import json
from pathlib import Path

import pytest

from .command import cli

CARELESS = """\
import uuid
from pathlib import Path
from durable_execution import InvokeError, durable_execution

@durable_execution
async def handler(event, ctx):
    uuid.uuid4()
    await ctx.step(lambda step, token: Path("charged").touch())
    await ctx.wait(60)
    return "done"

@durable_execution
async def forgiving(event, ctx):
    try:
        await ctx.invoke("careless:live")
    except InvokeError:
        return "forgiven"
"""


@pytest.fixture(autouse=True)
def warning(tmp_path, monkeypatch):
    """The line that is printed for careless.py, which is in a folder with a hostile name."""
    folder = tmp_path / "a\x1b[2J"
    folder.mkdir()
    (folder / "careless.py").write_text(CARELESS)
    monkeypatch.chdir(folder)
    return (
        f"warning: {tmp_path}/a\\x1b[2J/careless.py:7: Workflow code calls uuid.uuid4(), "
        "which gives another value on each replay. Use ctx.uuid4().\n"
    )


def test_run_prints_a_warning_once_and_succeeds(warning):
    done = cli("run", "careless:handler", "--quiet")

    assert (done.returncode, done.stdout, done.stderr) == (0, '"done"\n', warning)


def test_a_strict_run_fails_before_the_next_step(warning):
    done = cli("run", "careless:handler", "--quiet", "--strict", "--json")

    assert (done.returncode, done.stderr) == (1, warning)
    assert json.loads(done.stdout)["error"]["type"] == "DeterminismWarning"
    assert not Path("charged").exists()


def test_a_strict_run_fails_even_if_an_invoked_workflows_failure_is_caught(warning):
    done = cli("run", "careless:forgiving", "--function", "careless=careless:handler", "--quiet", "--strict")

    assert (done.returncode, done.stdout, done.stderr) == (1, '"forgiven"\n', warning)


@pytest.mark.parametrize(("options", "exit_code"), [([], 0), (["--strict"], 1)])
def test_replay_prints_a_warning_once_and_lists_it_for_each_history(warning, options, exit_code):
    cli("run", "careless:handler", "--save-history", "order.json")

    done = cli("replay", "careless:handler", "order.json", "order.json", "--json", *options)

    assert (done.returncode, done.stderr) == (exit_code, warning)
    first, second = json.loads(done.stdout)
    [listed] = first["warnings"]
    assert (first["ok"], Path(listed["file"]).name, listed["line"]) == (True, "careless.py", 7)
    assert listed["message"].endswith("Use ctx.uuid4().")
    assert second == first
