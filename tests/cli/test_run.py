import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from durable_execution.cli.main import main

from .command import COMMAND, cli, refusal

pytestmark = pytest.mark.usefixtures("project")

HOSTILE = "a\x1b[2J\x9b31m\r\n\u202eb"


def test_a_month_long_workflow_runs_at_once_and_shows_its_progress():
    done = cli("run", "app:handler", "--input", '"A-1"')

    assert (done.returncode, json.loads(done.stdout)) == (0, {"order": "A-1", "receipt": "receipt"})
    assert "step charge: attempt 1 succeeded" in done.stderr
    progress, _, _ = done.stderr.partition("Estimated cost")
    assert progress.splitlines()[-1].split()[:4] == ["30d", "00:00:00.000", "execution", "succeeded"]
    assert Path("charges").read_text() == "x"


def test_a_handler_that_keeps_raising_is_given_up_on_and_that_is_said():
    Path("broken.py").write_text(
        "import functools, app\n"
        "@functools.wraps(app.handler)\n"
        "def handler(event, context):\n"
        "    raise OSError('no configuration')\n"
    )

    done = cli("run", "broken:handler", "--json")

    assert (done.returncode, json.loads(done.stdout)["error"]["message"]) == (1, "no configuration")
    assert "gave up after 10 failed invocations" in done.stderr


def test_waits_that_outlast_the_longest_execution_time_out_on_day_366():
    Path("long.py").write_text(
        "from durable_execution import durable_execution\n"
        "@durable_execution\n"
        "async def handler(event, ctx):\n"
        "    for _ in range(2):\n"
        "        await ctx.wait(300 * 86_400)\n"
    )

    done = cli("run", "long:handler")

    assert done.returncode == 1
    assert "366d 00:00:00.000  execution timed out" in done.stderr


def test_a_failed_execution_exits_with_1_and_shows_where_it_failed():
    done = cli("run", "app:declined", "--input", '"no funds"', "--quiet")

    assert (done.returncode, done.stdout) == (1, "")
    assert "app.py" in done.stderr
    assert done.stderr.splitlines()[-1] == "The execution ended as FAILED. ValueError: no funds"


def test_json_holds_a_failure_too():
    done = cli("run", "app:declined", "--input", '"no funds"', "--json", "--quiet")

    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["status"], report["result"]) == (1, "", "FAILED", None)
    assert (report["error"]["type"], report["error"]["message"]) == ("ValueError", "no funds")


def test_json_stays_valid_whatever_the_handler_prints():
    Path("loud.py").write_text(
        "import atexit\nfrom app import noisy\nprint('by import')\natexit.register(print, 'bye')"
    )

    done = cli("run", "loud:noisy", "--json")

    assert json.loads(done.stdout)["result"] == "done"
    for text in ("by import", "by print", "by descriptor", "by a child", "by logging", "by ctx.logger", "bye"):
        assert text in done.stderr


@pytest.mark.parametrize("handler", ["app:named", "app:declined"])
def test_names_and_payloads_stay_text_in_the_terminal(handler):
    done = cli("run", handler, "--input", json.dumps(HOSTILE))

    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    assert done.returncode == 1 or json.loads(done.stdout) == HOSTILE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_input_file_is_read_as_editors_and_powershell_save_it(encoding):
    Path("order.json").write_text('{"city": "Zürich"}\r\n', encoding=encoding)

    assert json.loads(cli("run", "app:echo", "--input-file", "order.json").stdout) == {"city": "Zürich"}


def test_a_handler_can_be_given_by_path_and_the_input_on_stdin():
    Path("src").mkdir()
    Path("app.py").rename("src/app.py")

    assert json.loads(cli("run", "src/app.py:echo", "--input-file", "-", input="[1]").stdout) == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["app"], "Write module:attribute"),
        (["ap:handler"], "There is no module 'ap'"),
        (["src/app.py:handler"], "There is no file"),
        (["app:handle"], "no function 'handle'. Its durable handlers are: handler, changed"),
        (["app:label"], "is not a durable handler"),
        (["app:handler", "--input", "{id: 7}"], "--input is not JSON"),
        (["app:handler", "--input", "[1e999]"], "1e999 is not a finite number"),
        (["app:handler", "--input", "[" * 100_000], "--input is"),
        (["app:handler", "--input-file", "order.json"], "order.json cannot be read: No such file"),
        (["app:handler", "--input-file", "/dev/zero"], "limit of 6 MB"),
        (["app:handler", "--input", "1", "--input-file", "-"], "not allowed with"),
        (["app:handler", "--callback", "yes"], "needs a name"),
        (["app:handler", "--function", "carrier=app:nothing"], "no function 'nothing'"),
        (["app:handler", "--invoke-result", "carrier=label"], "The result of 'carrier' is not JSON"),
        (["app:handler", "--save-history", "nowhere/history.json"], "No such file or directory"),
        (["app:handler", "--save-history", "app.py/history.json"], "Not a directory"),
        (["app:handler", "--save-history", "."], "not a regular file"),
    ],
)
def test_bad_input_gets_one_line_before_any_step_runs(arguments, cause):
    assert cause in refusal(cli("run", *arguments))
    assert not Path("charges").exists()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\nimport not_installed", "broken.py:2 with ModuleNotFoundError: No module named 'not_installed'"),
        ("\ndef (", "broken.py:2 with SyntaxError"),
        ("import os\nos.environ['TABLE_NAME']", "broken.py:2 with KeyError: 'TABLE_NAME'"),
        ("import sys\nsys.exit('two\\nlines')", "broken.py:2 with SystemExit: two lines"),
    ],
)
def test_a_module_that_fails_on_import_gets_one_line_with_the_place(source, cause):
    Path("broken.py").write_text(source)

    assert cause in refusal(cli("run", "broken:handler"))


@pytest.mark.parametrize(("option", "limit"), [("--callback", "256 KB"), ("--invoke-result", "1 MB")])
def test_an_answer_over_its_limit_is_refused_before_the_handler_is_loaded(option, limit, capsys):
    assert main(["run", "app:missing", option, f"name={'1' * 2**21}"]) == 2  # too long for Linux to pass to a process
    assert f"limit of {limit}" in capsys.readouterr().err


def test_the_help_states_the_limits():
    text = " ".join(cli("run", "--help").stdout.split())

    assert all(limit in text for limit in ("at most 6 MB", "256 KB at most", "1 MB at most"))


def test_a_saved_history_replaces_the_last_one_and_keeps_its_mode():
    saved = Path("history.json")
    saved.write_text("old")
    saved.chmod(0o600)

    assert cli("run", "app:declined", "--save-history", saved).returncode == 1
    assert json.loads(saved.read_text())["Events"][-1]["EventType"] == "ExecutionFailed"
    assert saved.stat().st_mode & 0o777 == 0o600
    assert list(Path().glob(".history*")) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["app:missing", "--save-history", "kept.json"],
        ["app:patient", "--save-history", "kept.json"],
        ["app:handler", "--input-file", "kept.json", "--save-history", "./kept.json"],
        ["app:handler", "--save-history", "app.py"],
    ],
)
def test_a_run_that_does_not_end_destroys_no_file(arguments):
    Path("kept.json").write_text("[1]")
    source = Path("app.py").read_text()

    assert cli("run", *arguments).returncode == 2
    assert (Path("kept.json").read_text(), Path("app.py").read_text()) == ("[1]", source)


def test_a_full_disk_costs_neither_the_result_nor_the_old_history():
    Path("kept.json").write_text("[1]")
    Path("full.py").write_text("from app import echo\nimport resource as r\nr.setrlimit(r.RLIMIT_FSIZE, (100, 100))")

    done = cli("run", "full:echo", "--input", "7", "--quiet", "--save-history", "kept.json")

    assert (done.returncode, done.stdout, Path("kept.json").read_text()) == (2, "7\n", "[1]")
    assert "cannot be saved to kept.json: File too large" in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_result_that_cannot_be_written_gets_one_line_and_the_history_is_saved():
    with open("/dev/full", "w") as full:
        command = [*COMMAND, "run", "app:echo", "--quiet", "--save-history", "history.json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)

    [line] = done.stderr.splitlines()
    assert (done.returncode, Path("history.json").exists()) == (2, True)
    assert "No space left" in line


def test_options_answer_callbacks_in_turn_after_their_submitters():
    names = json.dumps(["boss", "boss", "boss", "legal", "audit", "other"])
    options = "--callback boss=no --callback boss=a=b --callback-fail legal=risky --callback-timeout audit"

    done = cli("run", "app:approvals", "--input", names, *options.split(), "--callback", "*=any", "--callback", "typo=")

    assert json.loads(done.stdout) == ["no", "a=b", "a=b", "rejected: risky", "timed out", "any"]
    assert done.stderr.index("submitted") < done.stderr.index("callback: succeeded")
    assert "No callback took the answer for 'typo'." in done.stderr


def test_a_callback_that_lost_a_race_needs_no_answer():
    assert cli("run", "app:race", "--callback", "first=won").stdout == '"won"\n'


@pytest.mark.parametrize("handler", ["app:patient", "app:busy"])
def test_with_no_terminal_a_missing_answer_ends_the_run_and_keeps_the_history(handler):
    silent, kept_open = os.pipe()
    done = cli("run", handler, "--quiet", "--save-history", "waiting.json", stdin=silent)
    os.close(silent)
    os.close(kept_open)

    assert done.returncode == 2
    assert "Pass --callback boss=ANSWER" in done.stderr.splitlines()[-1]
    assert cli("replay", handler, "waiting.json").returncode == 0


def test_a_callback_that_could_never_time_out_is_named():
    done = cli("run", "app:patient", "--callback-timeout", "boss")

    assert done.returncode == 2
    assert "the callback 'boss' has no timeout" in done.stderr.splitlines()[-1]


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with (
        open(ours, "r+b", buffering=0) as terminal,
        subprocess.Popen([*COMMAND, *arguments], stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process,
    ):
        os.close(theirs)
        try:
            yield process, terminal
        finally:
            process.kill()


def read_until(terminal, prompt):
    seen = b""
    while not seen.endswith(prompt):
        seen += terminal.read(1)


def test_a_terminal_is_asked_for_each_answer():
    with on_a_terminal("run", "app:approvals", "--input", '["a", "b", "c"]') as (process, terminal):
        for prompt, answer in ((b"a> ", b"yes\n"), (b"b> ", b"/fail too dear\n"), (b"c> ", b"/timeout\n")):
            read_until(terminal, prompt)
            terminal.write(answer)

        assert json.loads(process.communicate(timeout=60)[0]) == ["yes", "rejected: too dear", "timed out"]


def test_ctrl_c_ends_a_prompt():
    Path("foreground.py").write_text(  # a test run in the background inherits an ignored SIGINT
        "from app import busy\nimport signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    with on_a_terminal("run", "foreground:busy") as (process, terminal):
        read_until(terminal, b"boss> ")
        for _ in range(12):  # Python misses a signal that comes just before it begins to read
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)

        assert process.returncode == 130


@pytest.mark.parametrize(
    ("options", "result"),
    [
        (["--function", "carrier=app:label"], "label for A-1"),
        (["--function", "carrier:live=app:patient", "--callback", "boss=go"], "go"),
        (["--invoke-result", 'carrier={"label": 7}'], {"label": 7}),
    ],
)
def test_an_option_gives_an_invoke_its_target(options, result):
    assert json.loads(cli("run", "app:shipping", "--input", '"A-1"', *options).stdout) == result


def test_a_forgotten_target_ends_the_run_before_the_workflow_can_react():
    assert "Pass --function carrier=module:handler" in refusal(cli("run", "app:shipping", "--quiet"))
    assert not Path("charges").exists()


def test_json_reaches_the_workflow_as_it_was_written():
    exact = '{"price": 19.990000000000000001, "count": 1e2}'

    cli("run", "app:shipping", "--input", exact, "--invoke-result", f"carrier={exact}", "--save-history", "h.json")

    events = {event["EventType"]: event for event in json.loads(Path("h.json").read_text())["Events"]}
    assert events["ExecutionStarted"]["ExecutionStartedDetails"]["Input"]["Payload"] == exact
    assert events["ChainedInvokeSucceeded"]["ChainedInvokeSucceededDetails"]["Result"]["Payload"] == exact


@pytest.mark.parametrize(("closing", "stdout"), [(">&-", ""), ("2>&-", '"done"\n'), ("<&- >&- 2>&-", "")])
def test_a_closed_stream_only_loses_what_was_meant_for_it(closing, stdout):
    command = ["sh", "-c", f'"$@" {closing}', "sh", *COMMAND, "run", "app:noisy", "--save-history", "h.json"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stdout) == (0, stdout), done.stderr
    assert json.loads(Path("h.json").read_text())["Events"][-1]["EventType"] == "ExecutionSucceeded"
