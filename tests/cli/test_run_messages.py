"""`run` with messages, chains and bounds. It runs in this process, which is quicker."""

import contextlib
import io
import json
import sys
from types import SimpleNamespace

import pytest

from durable_execution.cli.main import main

from ..test_docs import DOCS, blocks, commands
from .command import refusal


@contextlib.contextmanager
def claim_stdout():
    """As the real one, but it gives stdout back."""
    real = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        yield real


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("durable_execution.cli.run.mute_failure_lines", lambda: None)
    for command in ("run", "replay"):
        monkeypatch.setattr(f"durable_execution.cli.{command}.claim_stdout", claim_stdout)

    def run(handler, *options, typed=None, command="run"):
        stdin = SimpleNamespace(isatty=lambda: typed is not None, buffer=io.BytesIO(typed or b""))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(sys.stderr, "isatty", stdin.isatty)
            code = main([command, handler if ":" in handler else f"tests.cli.club:{handler}", *options])
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=code, stdout=stdout, stderr=stderr)

    return run


def messages(*texts):
    return [word for text in texts for word in ("--message", text)]


def line_with(text, done):
    [line] = [line.strip() for line in done.stderr.splitlines() if text in line]
    return line


def test_the_manuals_example_prints_what_it_shows(run, tmp_path, monkeypatch):
    page = DOCS / "cli.md"
    (tmp_path / "plans.py").write_text(*blocks(page, "python"))
    monkeypatch.chdir(tmp_path)
    [arguments] = [words[1:] for words in commands(page) if words[:2] == ["run", "plans:handler"]]

    done = run(*arguments)

    del sys.modules["plans"]
    assert done.stderr in blocks(page, "text")


def test_messages_go_in_order_through_hand_overs_and_their_replies_are_told(run):
    done = run("tally", "--input", "10", *messages("1", "2", "0"))

    assert (done.returncode, done.stdout) == (0, "13\n")
    assert line_with("message-2: replied", done).endswith("replied  13")
    assert line_with("execution 3 started", done).endswith("started  13")
    assert done.stderr.count("execution continued as new") == 2
    assert done.stderr.count("inbox: opened") == done.stderr.count("invocation 1 ended") == 3
    assert "failed" not in done.stderr


def test_a_message_waits_for_its_time_and_the_next_one_follows_it(run):
    planned = messages('@70d Downgrade {"plan": "free"}', 'Leave {"reason": "moved"}', '@1d12h Upgrade{"plan": "pro"}')

    done = run("subscription", "--input", '"basic"', *planned)

    assert done.stdout == '"left free"\n'
    assert line_with('replied  "Upgrade to pro"', done).startswith("1d 12:00:00")
    assert line_with('arrived  Leave {"reason": "moved"}', done).startswith("70d 00:00:00")


def test_json_says_what_became_of_each_message(run):
    done = run("tally", "--input", "0", "--json", "--quiet", *messages("5", '"five"', "0", "7"))

    report = json.loads(done.stdout)
    assert "int" in report["messages"][1].pop("refusal")
    assert report["messages"] == [
        {"id": "message-1", "sent": True, "reply": 5},
        {"id": "message-2", "sent": True},
        {"id": "message-3", "sent": True},
        {"id": "message-4", "sent": False},
    ]
    assert (report["result"], report["published"]) == (5, {"total": 5})
    assert "Not sent, as the workflow had ended: message-4." in done.stderr


def test_a_quiet_run_still_prints_a_reply_whole_and_as_text(run):
    done = run("parrot", "--input", "1", "--quiet", *messages(f'"\x9b2J\u202e{"x" * 200}"'))

    [line] = done.stderr.splitlines()
    assert line.endswith(f'{"x" * 200}"')
    assert line.isprintable()


def test_a_closed_inbox_is_named_as_the_reason_for_an_unsent_message(run):
    done = run("parrot", "--input", "1", "--for", "30s", *messages("1", "2"))

    assert "Not sent, as the inbox was closed: message-2." in done.stderr


def test_a_message_that_was_not_read_reaches_the_successor(run):
    done = run("sleeper", *messages("7", "8"))

    assert done.stdout == "7\n"
    assert line_with("message-1: inherited", done).endswith("7")
    assert line_with("messages: left unread", done).endswith("unread  message-2")


def test_callbacks_and_messages_are_told_apart(run):
    done = run("approved", "--callback", "*=yes", *messages('@1h "go"'))

    assert json.loads(done.stdout) == ["yes", "go"]


def test_with_no_terminal_a_missing_message_is_named(run):
    assert "Pass --message" in refusal(run("tally", "--input", "0", "--quiet"))


@pytest.mark.parametrize("bound", [(), ("--for", "1d")])
def test_a_terminal_is_asked_for_messages_and_again_after_a_slip(run, bound):
    done = run("tally", "--input", "0", *bound, typed=b"4\n\n{oops\n\xff\n@1h 5\n0\n")

    assert done.stdout == "9\n"
    assert done.stderr.count("message> ") == 6
    assert "The message is not JSON" in done.stderr
    assert "The message is not UTF-8" in done.stderr
    assert line_with("replied  9", done).startswith("01:00:00")


@pytest.mark.parametrize(("bound", "exit_code"), [((), 2), (("--for", "1d"), 0)])
def test_the_end_of_the_input_ends_the_questions(run, bound, exit_code):
    done = run("tally", "--input", "0", *bound, typed=b"")

    assert (done.returncode, done.stdout, done.stderr.count("message> ")) == (exit_code, "", 1)


def test_a_bounded_run_saves_a_chain_that_replays(run, tmp_path):
    history = tmp_path / "history.json"
    history.write_text("old")

    done = run("subscription", "--input", '"basic"', "--for", "130d", "--save-history", str(history), typed=b"")

    assert (done.returncode, done.stdout, done.stderr.count('succeeded  "paid"')) == (0, "", 4)
    assert done.stderr.endswith('running after 130d, where --for stops. It last published {"plan":"basic"}\n')
    assert "message> " not in done.stderr  # a timer can always move it on
    assert "in a chain of 3 executions" in run("subscription", str(history), command="replay").stdout
    assert "chain" not in run("subscription", str(history), "--no-follow", command="replay").stdout
    assert "In execution 1 of 3" in run("approved", str(history), command="replay").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ("subscription", "--input", '"basic"'),
        ("restless", "--input", "0"),
        ("restless", "--input", "0", "--for", "1d"),
        ("founder", "--function", "branch=tests.cli.club:restless"),
    ],
)
def test_an_endless_chain_is_given_up_on(run, arguments):
    line = refusal(run(*arguments, "--quiet", "--max-hand-overs", "2"))

    assert "a higher --max-hand-overs" in line
    assert ("--for" in line) != ("--for" in arguments)


def test_an_endless_chain_is_bounded_by_default_and_even_a_quiet_run_says_so_early(run, monkeypatch):
    monkeypatch.setattr("durable_execution.cli.run._HAND_OVERS", 12)

    notice, ending = run("restless", "--input", "0", "--quiet").stderr.splitlines()

    assert notice == "10 hand-overs so far. With no --for, the run gives up after 12."
    assert "limit of 12 hand-overs" in ending


def test_each_message_restarts_the_count_of_hand_overs(run):
    assert run("tally", "--input", "0", "--max-hand-overs", "1", *messages("1", "2", "3", "0")).stdout == "6\n"


def test_a_start_with_no_target_names_the_option(run):
    assert refusal(run("founder", "--quiet")).endswith("has no target. Pass --function branch=module:handler.")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (messages("1", "{plan: 1}"), "--message number 2 is not JSON"),
        (messages(""), "--message is not JSON"),
        (messages("Leave"), "Leave {} for a class"),
        (messages("@soon 1"), "'soon' is not a duration"),
        (messages(f'"{"x" * 65_530}"'), "the limit is 65,536"),
        (["--for", "1d", *messages("@2d 1")], "Pass a longer --for"),
        (["--for", "30"], "such as 90s"),
        (["--for", "101y"], "longer than 100y"),
        (["--max-hand-overs", "many"], "is not a count"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(run, options, said):
    assert said in refusal(run("tally", "--input", "0", *options))
