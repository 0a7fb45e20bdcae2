import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from durable_execution.testing import LocalRunner

from ..client.conftest import client, server  # noqa: F401
from . import shop
from .command import cli, refusal


@pytest.fixture
async def events(project):
    """An order that waits, also saved as order.json."""
    runner = LocalRunner(shop.handler)
    runner.mock_step("charge", "receipt")
    history = (await runner.start("A-1")).history
    Path("order.json").write_text(json.dumps({"Events": history}))
    return history


def line_of(text):
    return next(number for number, line in enumerate(Path("app.py").read_text().splitlines(), 1) if text in line)


def test_what_run_saved_replays_and_no_step_runs_again(project):
    cli("run", "app:handler", "--save-history", "order.json")

    done = cli("replay", "app:handler", "order.json")

    assert (done.returncode, done.stdout.split()[:2]) == (0, ["ok", "order.json"])
    assert Path("charges").read_text() == "x"


def test_a_divergence_exits_with_1_and_names_its_line(events):
    done = cli("replay", "app:changed", "order.json")

    assert done.returncode == 1
    assert f"app.py:{line_of('fraud_check')}: " in done.stdout
    assert "step 'fraud_check', but history has the wait 'returns'" in done.stdout


def test_a_workflow_that_exits_the_process_does_not_pass(events):
    Path("quits.py").write_text("from app import *\n@durable_execution\nasync def handler(e, ctx):\n    sys.exit(0)")

    done = cli("replay", "quits:handler", "order.json")

    assert done.returncode == 1
    assert "quits.py:4: The workflow now exits the process" in done.stdout


def test_json_has_an_entry_for_each_history_also_after_a_bad_one(events):
    Path("loud.py").write_text("from app import changed\nprint('by import')")
    Path("early.json").write_text(json.dumps(events[:3]))

    done = cli("replay", "loud:changed", "missing.json", "order.json", "early.json", "--json")

    missing, order, early = json.loads(done.stdout)
    assert (done.returncode, missing["ok"], order["ok"], early["ok"]) == (2, False, False, True)
    assert "No such file" in missing["error"]
    assert (Path(order["divergence"]["file"]).name, order["divergence"]["line"]) == ("app.py", line_of("fraud_check"))


def test_an_arn_is_fetched_and_an_unknown_one_does_not_stop_the_rest(project, server, client):  # noqa: F811
    arn = client.start("checkout:live", {"sku": "mug", "count": 2})
    client.wait(arn, timeout=60)

    done = cli("replay", "app:handler", f"{arn[:-4]}none", arn, "--json", "--endpoint-url", server.url)

    unknown, known = json.loads(done.stdout)
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1)
    assert "ResourceNotFoundException" in unknown["error"]
    assert "history has the step 'price'" in known["divergence"]["message"]


def with_iso_times(value, key=""):
    if key.endswith("Timestamp"):
        return datetime.fromtimestamp(value, timezone(timedelta(hours=-8))).isoformat()
    return {key: with_iso_times(member, key) for key, member in value.items()} if isinstance(value, dict) else value


def test_both_timestamp_styles_of_the_aws_cli_replay(events):
    Path("v1.json").write_text(json.dumps({"Events": events}, indent=4))
    Path("v2.json").write_text(json.dumps({"Events": [with_iso_times(event) for event in events]}, indent=4))

    same, changed = (cli("replay", spec, "v1.json", "v2.json", "--json") for spec in ("app:handler", "app:changed"))

    assert [(entry["ok"], entry["replayed"]) for entry in json.loads(same.stdout)] == [(True, 2), (True, 2)]
    assert [entry["ok"] for entry in json.loads(changed.stdout)] == [False, False]


def test_a_truncated_history_gets_one_line(events):
    Path("order.json").write_text(json.dumps(events)[:-40])

    assert "order.json: The history is cut short" in refusal(cli("replay", "app:handler", "order.json"))


def test_a_history_without_its_payloads_gets_one_line(events):
    events[0]["ExecutionStartedDetails"]["Input"] = {"Truncated": True}
    Path("order.json").write_text(json.dumps(events))

    assert "order.json: Event 1 lacks its payload" in refusal(cli("replay", "app:handler", "order.json"))


def test_a_handler_that_is_not_durable_gets_one_line(events):
    assert "is not a durable handler" in refusal(cli("replay", "app:label", "order.json"))


def test_names_in_a_history_and_of_its_file_stay_text(events):
    hostile = "a\x1b[2J\nok\u202e"
    Path(hostile).write_text(json.dumps([{**event, "Name": hostile} for event in events]))

    done = cli("replay", "app:handler", hostile)

    assert done.returncode == 1
    assert all(line.isprintable() and not line.startswith("ok") for line in done.stdout.splitlines())
