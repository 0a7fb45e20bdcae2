"""Each check holds on `serve`, and fails when the service breaks its assumption."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from first_run.checks import CHECKS
from first_run.command import main
from first_run.findings import Verdict
from first_run.running import run_checks
from tests.first_run.faulty import FAULTS
from tests.serving.harness import Server, environment

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    template = yaml.safe_load((ROOT / "first_run" / "serve.yaml").read_text())
    function = template["Resources"]["FirstRun"]
    function["Properties"]["CodeUri"] = str((ROOT / "first_run" / function["Properties"]["CodeUri"]).resolve())
    properties = {**function["Properties"], "Handler": "tests.first_run.faulty.handler"}
    template["Resources"]["Faulty"] = {**function, "Properties": properties}
    path = tmp_path_factory.mktemp("first-run") / "template.json"
    path.write_text(json.dumps(template))
    with Server("--template", path, "--max-workers", 5) as server:
        yield server


@pytest.fixture(scope="module")
def runs(server):
    """The command's exit status and report, and the faulty service's findings. Time is real, so they run together."""
    command = [sys.executable, "-m", "first_run", "--json", "--endpoint-url", server.url]
    with subprocess.Popen(command, cwd=ROOT, env=environment(), stdout=subprocess.PIPE) as process:
        faulty = dict(run_checks(server.client(), "Faulty", list(CHECKS), at_once=len(CHECKS), seconds=60))
        report = json.loads(process.communicate()[0])
    return process.returncode, report, faulty


def test_every_assumption_holds_on_serve(runs):
    status, report, _ = runs

    assert [check for check in report["checks"] if check["verdict"] != "held"] == []
    assert [check["name"] for check in report["checks"]] == list(CHECKS)
    assert (status, report["all_held"]) == (0, True)
    assert "not AWS" in report["target"]


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_fails_when_its_assumption_is_broken(runs, name):
    finding = runs[2][name]

    assert finding.verdict is Verdict.BROKEN, finding
    assert FAULTS[name].seen in finding.seen


def test_the_table_says_what_failed_and_what_needs_it(server, monkeypatch, capsys):
    monkeypatch.setattr("first_run.command._SERVED_FUNCTION", "Faulty")

    status = main(["--endpoint-url", server.url, "--only", "stale-token"])

    table = capsys.readouterr().out
    assert status == 1
    assert all(text in table for text in ("stale-token:", "expired", "protocol/transport.py"))
    assert table.endswith("0 held, 1 did not hold, 0 could not be checked\n")


def test_a_server_without_the_function_is_told_what_to_serve(server, monkeypatch, capsys):
    monkeypatch.setattr("first_run.command._SERVED_FUNCTION", "Missing")

    status = main(["--endpoint-url", server.url])

    printed = capsys.readouterr()
    assert (status, printed.out) == (2, "")
    assert "serve --template first_run/serve.yaml" in printed.err


def test_the_manual_lists_every_check():
    page = (ROOT / "docs" / "first-run.md").read_text(encoding="utf-8")

    assert [name for name in CHECKS if f"`{name}`" not in page] == []
