"""start, list, cancel, stop and callback, against `serve`."""

import io
import json
import socket
import threading
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import botocore.session
import pytest

from durable_execution.cli.main import main
from durable_execution.client import pacing

from ..client.conftest import client, server  # noqa: F401
from ..client.stubs import ARN
from ..serving.harness import eventually
from .command import cli, refusal

ORDER = '{"sku": "mug", "count": 2}'
shared_loader = cache(botocore.session.create_loader)


@pytest.fixture
def run(server, capsys, monkeypatch):  # noqa: F811
    """Runs a command in this process, which is quicker, and which these commands leave as it was."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setattr(pacing, "_UNKNOWN_SECONDS", 0.1)
    monkeypatch.setattr(botocore.session, "create_loader", shared_loader)  # or each command parses the API model

    def run(*arguments):
        code = main(arguments)
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=code, stdout=stdout, stderr=stderr)

    return run


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


def test_a_piped_input_gives_a_result_on_stdout(server):  # noqa: F811
    done = cli("start", "checkout:live", "--input-file", "-", "--wait", "--endpoint-url", server.url, input=ORDER)

    assert json.loads(output(done)) == {"sku": "mug", "cents": 500, "due": "2030-01-02"}
    assert done.stderr.startswith("Started arn:aws:lambda:")


def test_a_named_start_can_be_repeated_but_not_changed(run):
    arn = output(run("start", "echo", "--name", "cli", "--input", "1"))

    again = run("start", "echo", "--name", "cli", "--input", "1", "--json")
    assert json.loads(output(again)) == {"arn": arn, "name": "cli"}
    assert "another --name" in refusal(run("start", "echo", "--name", "cli", "--input", "2"), 3)


def test_an_input_reaches_the_service_as_it_was_written(run, client):  # noqa: F811
    exact = '{"price": 19.990000000000000001, "count": 1e2}'

    assert client.describe(output(run("start", "echo", "--input", exact))).input == exact


def test_an_input_that_is_nested_too_deeply_gets_one_line(run):
    assert "100" in refusal(run("start", "echo", "--input", "[" * 200 + "]" * 200))


def test_a_failure_exits_with_1_and_its_message_stays_text(run):
    command = ("start", "checkout", "--input", '{"sku": "mug", "count": -1}', "--wait")
    plain, as_json = run(*command), run(*command, "--json")

    assert (plain.returncode, plain.stdout, as_json.returncode) == (1, "", 1)
    assert r"No refunds\n\x1b[2Jhere" in plain.stderr
    assert "\x1b" not in plain.stderr + as_json.stdout
    assert json.loads(as_json.stdout)["error"]["type"] == "ValueError"


def test_a_wait_that_runs_out_leaves_the_execution_running(run):
    done = run("start", "approval", "--input", '["boss"]', "--wait", "--timeout", "0")

    assert done.returncode == 3
    assert "still RUNNING" in done.stderr


def test_a_listing_is_filtered_and_says_when_it_is_cut(run):
    old, new = (output(run("start", "counting", "--input", "0", "--name", name)) for name in ("cli-old", "cli-new"))
    output(run("stop", old))

    done = run("list", "counting", "--limit", "1", "--since", "1h")
    header, row = (line.split() for line in output(done).splitlines())
    assert (header[:2], row[:2], row[-1]) == (["NAME", "STATUS"], ["cli-new", "RUNNING"], new)
    assert "--limit 0" in done.stderr

    stopped = json.loads(output(run("list", "counting", "--status", "stopped", "--json")))
    assert [(entry["arn"], entry["status"]) for entry in stopped] == [(old, "STOPPED")]
    assert output(run("list", "counting", "--until", "2001-01-01", "--json")) == "[]"


def test_namesakes_are_listed_newest_first_and_answered_by_id(run, client):  # noqa: F811
    arn = output(run("start", "asking_again"))
    client.callbacks(arn, "legal", timeout=30)
    newest, _ = json.loads(output(run("callback", "list", arn, "--name", "boss", "--timeout", "30", "--json")))

    assert "Pick one by its id" in refusal(run("callback", "succeed", arn, "--name", "boss"))
    output(run("callback", "succeed", newest["id"], "--answer", "yes"))
    assert client.wait(arn, timeout=30) == "yes"


def test_callbacks_are_answered_by_name_or_by_id(run, client, tmp_path):  # noqa: F811
    arn = output(run("start", "approval", "--input", '["boss", "legal", "audit"]'))
    [audit] = json.loads(output(run("callback", "list", arn, "--name", "audit", "--timeout", "30", "--json")))
    (tmp_path / "answer").write_text("naïve", encoding="utf-8")

    assert output(run("callback", "list", arn)).splitlines()[2] == f"{audit['id']}  audit"
    assert "3 callbacks are open: 'boss', 'legal', 'audit'" in refusal(run("callback", "succeed", arn))
    assert "These are: 'boss'" in refusal(run("callback", "succeed", arn, "--name", "bos"))
    output(run("callback", "heartbeat", audit["id"]))
    output(run("callback", "succeed", audit["id"], "--answer-file", str(tmp_path / "answer")))
    assert "CallbackTimeoutException" in refusal(run("callback", "succeed", audit["id"]), 3)
    output(run("callback", "fail", arn, "--name", "legal", "--message", "Too risky"))
    assert output(run("callback", "succeed", arn, "--answer", "yes")) == "The callback boss was answered."

    boss, legal, answer = client.wait(arn, timeout=30)
    assert (boss, answer) == ("yes", "naïve")
    assert "Too risky" in legal
    assert "has ended as SUCCEEDED" in refusal(run("callback", "succeed", arn))


def test_a_cancel_can_be_awaited_and_repeated(run):
    arn = output(run("start", "booking", "--input", '"14C"', "--name", "cli-trip"))

    done = run("cancel", arn, "--reason", "Plans\x1b[2J changed", "--wait")

    assert output(done) == r"The execution cli-trip was cancelled: Plans\x1b[2J changed"
    again = json.loads(output(run("cancel", arn, "--json")))
    assert (again["requested"], again["cancelled"], again["status"]) == (False, True, "FAILED")


def test_a_cancel_whose_cleanup_fails_exits_with_1(run):
    done = run("cancel", output(run("start", "booking", "--input", '"stuck"')), "--wait")

    assert done.returncode == 1
    assert "failed: ExceptionGroup" in done.stdout


def test_what_cannot_be_cancelled_can_be_stopped(run, client):  # noqa: F811
    arn = output(run("start", "approval", "--input", '["boss"]', "--name", "cli-stop"))

    assert "cancellable=True" in refusal(run("cancel", arn))
    assert output(run("stop", arn, "--reason", "Enough")) == "The execution cli-stop is now STOPPED."
    assert output(run("stop", arn)) == "The execution cli-stop had already ended as STOPPED."
    assert client.describe(arn).error.message == "Enough"


@pytest.mark.parametrize("command", [["cancel"], ["stop"], ["callback", "list"], ["callback", "succeed"]], ids=" ".join)
def test_a_wrong_arn_gets_one_line(run, command):
    assert "ResourceNotFoundException" in refusal(run(*command, ARN), 3)
    assert r"'arn:\x1b[2J' is not an execution's ARN" in refusal(run(*command, "arn:\x1b[2J"))


@pytest.mark.parametrize(
    ("arguments", "cause", "exit_code"),
    [
        (["start", "missing"], "ResourceNotFoundException", 3),
        (["list", "missing"], "ResourceNotFoundException", 3),
        (["start", "echo", "--input", "{"], "not JSON", 2),
        (["start", "echo", "--input-file", "/dev/zero"], "limit of 1 MB", 2),
        (["start", "echo", "--name", "a b"], "1 to 64", 2),
        (["start", "echo", "--timeout", "5"], "--wait", 2),
        (["start", "echo", "--wait", "--timeout", "nan"], "seconds", 2),
        (["list", "echo", "--since", "yesterday"], "ISO 8601", 2),
        (["list", "echo", "--since", "9999999999d"], "ISO 8601", 2),
        (["list", "echo", "--limit", "-1"], "not a count", 2),
        (["list", "echo", "--profile", "nobody"], "profile (nobody)", 2),
        (["list", "echo", "--endpoint-url", "127.0.0.1:9"], "Invalid endpoint", 2),
        (["list", "echo", "--region", "a b"], "region", 2),
        (["callback", "succeed", "Y2I=", "--answer-file", "/dev/zero"], "limit of 256 KB", 2),
        (["callback", "succeed", "Y2I=", "--name", "boss"], "execution's ARN", 2),
        (["callback", "heartbeat", "Y2I="], "Invalid callback id", 3),
        (["stop", ARN.replace("$LATEST", "")], "single quotes", 2),
    ],
    ids=lambda value: " ".join(value)[:50] if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_line(run, arguments, cause, exit_code):
    assert cause in refusal(run(*arguments), exit_code)


@pytest.mark.parametrize(
    ("unset", "cause"),
    [
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "No AWS credentials"),
        (["AWS_REGION", "AWS_DEFAULT_REGION"], "No AWS region"),
    ],
)
def test_a_missing_setting_is_named(run, monkeypatch, unset, cause):
    for name in unset:
        monkeypatch.delenv(name)

    assert cause in refusal(run("list", "echo"))


def test_a_dead_endpoint_is_named(run, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"

        assert f"no answer from {host}" in refusal(run("stop", ARN, "--endpoint-url", f"http://{host}"), 3)


class WebPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<html>")

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("command", [["stop", ARN], ["cancel", ARN]], ids=["stop", "cancel"])
def test_another_kind_of_server_is_noticed(run, command):
    with HTTPServer(("127.0.0.1", 0), WebPage) as site:
        site.timeout = 30
        serving = threading.Thread(target=site.handle_request)
        serving.start()
        done = run(*command, "--endpoint-url", f"http://127.0.0.1:{site.server_port}")
        serving.join()

    assert "Lambda's API" in refusal(done, 3)


def type_in(monkeypatch, text):
    terminal = io.StringIO(text)
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)


def test_a_paused_execution_goes_on_only_when_it_is_resumed(run, client):  # noqa: F811
    arn = client.start("approval", ["boss"])
    [boss] = client.callbacks(arn, timeout=30)

    assert json.loads(output(run("pause", arn, "--reason", "audit", "--json")))["status"] in ("PAUSING", "PAUSED")
    client.succeed_callback(boss.id, "yes")
    with pytest.raises(TimeoutError, match="still PAUS"):
        client.wait(arn, timeout=0.1)

    assert "asked to resume" in output(run("resume", arn))
    assert client.wait(arn, timeout=30) == ["yes"]
    assert "SUCCEEDED" in refusal(run("resume", arn), 3)


def test_a_delete_needs_an_ended_execution_and_consent(run, client, monkeypatch):  # noqa: F811
    arn = client.start("approval", ["boss"], name="doomed")
    assert "stop it first" in refusal(run("delete", arn, "--yes"))
    client.stop(arn)

    assert "STOPPED execution doomed" in refusal(run("delete", arn))
    type_in(monkeypatch, "y\nyes\n")
    assert run("delete", arn).returncode == 2
    assert client.describe(arn).status == "STOPPED"

    assert "being deleted" in output(run("delete", arn))
    assert list(client.list("approval", name="doomed")) == []


def test_a_bulk_stop_counts_first_and_needs_consent(run, client):  # noqa: F811
    arns = [client.start("asking_again") for _ in range(2)]

    assert json.loads(output(run("stop-all", "asking_again", "--dry-run", "--json"))) == {"matched": 2, "stopped": 0}
    assert output(run("stop-all", "asking_again", "--until", "1h", "--yes")) == "Executions stopped: 0."
    assert "(about 2)" in refusal(run("stop-all", "asking_again"))
    assert [client.describe(arn).status for arn in arns] == ["RUNNING"] * 2

    done = run("stop-all", "asking_again", "--yes")
    assert (output(done), "every RUNNING or PAUSED" in done.stderr) == ("Executions stopped: 2.", True)
    assert [client.describe(arn).status for arn in arns] == ["STOPPED"] * 2


def test_an_execution_that_starts_while_a_bulk_stop_asks_is_left_alone(run, client, monkeypatch):  # noqa: F811
    arns = [client.start("booking", "14C")]

    def answer():
        arns.append(client.start("booking", "15C"))
        return "yes\n"

    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=answer))
    # botocore sends the cut-off in whole seconds.
    eventually(lambda: datetime.now(UTC).replace(microsecond=0) > client.describe(arns[0]).started_at)

    assert "Type yes" in run("stop-all", "booking").stderr
    assert [client.describe(arn).status for arn in arns] == ["STOPPED", "RUNNING"]
