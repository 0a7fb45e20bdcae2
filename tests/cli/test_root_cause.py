"""`run` and `show` say where an error began."""

import asyncio
import io
import json

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.cli.main import main
from durable_execution.cli.outcome import report_outcome
from durable_execution.client.info import execution_info
from durable_execution.client.views import RecordedError
from durable_execution.testing import LocalRunner
from durable_execution.testing.root_cause import root_cause

from .show_samples import save


def parse_price():
    return json.loads("n/a")


PLACE = f"test_root_cause.py:{parse_price.__code__.co_firstlineno + 1}, in parse_price"
SUMMARY = "JSONDecodeError: Expecting value: line 1 column 1 (char 0)"


def load(step, token):
    try:
        parse_price()
    except ValueError as error:
        raise RuntimeError("bad row") from error


async def import_rows(ctx, token):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.step(load, retry=Retry.NEVER))


@durable_execution
async def handler(event, ctx):
    await ctx.run_in_child_context(import_rows)


@pytest.fixture
async def execution():
    return await LocalRunner(handler).run()


def test_the_outcome_ends_with_the_root_cause(execution, capsys):
    info, out = execution_info(execution._describe()), io.StringIO()
    report_outcome(info, out, as_json=False)
    report_outcome(info, out, as_json=True)

    *trace, root, _ending = capsys.readouterr().err.splitlines()
    assert root.startswith("Root cause at ") and root.endswith(f"{PLACE}: {SUMMARY}")
    assert trace.index(SUMMARY) < trace.index("RuntimeError: bad row")
    assert json.loads(out.getvalue())["error"]["root_cause"]["place"]["function"] == "parse_price"


def test_show_gives_it_for_each_failed_row(execution, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    history, page = save(execution.history, tmp_path), tmp_path / "page.html"
    main(["show", history])
    main(["show", history, "--html", str(page)])

    text = capsys.readouterr().out
    assert (text.count("root cause: JSONDecodeError"), text.count(f"at {PLACE}")) == (3, 3)
    assert [page.read_text().count(part) for part in (f"root cause: {SUMMARY}", f'{PLACE}"')] == [3, 3]


@pytest.mark.parametrize("data", [None, "7", "{", '{"durable_execution":1,"cause":7}', '{"cause":{"class":"X"}}'])
def test_another_sdks_error_has_the_place_in_its_stack_trace(data):
    frames = (
        '  File "/var/task/app.py", line 4, in load\n',
        '  File "/var/runtime/botocore/client.py", line 9, in call',
    )

    assert str(root_cause(RecordedError("Error", "no", data, frames))) == "Raised at /var/task/app.py:4, in load"
    assert root_cause(RecordedError("Error", "no", data, ("at load (app.js:4)",))) is None
