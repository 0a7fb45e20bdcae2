"""`show` in a terminal."""

import asyncio
import io
import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from wcwidth import wcswidth

from durable_execution import Completion, Retry, durable_execution
from durable_execution.cli.main import main
from durable_execution.testing import LocalRunner
from integration_functions import agent
from tests.serving.harness import Server

from .show_samples import START, event, history, history_full_of, invocation, large_history, order_history, save


@pytest.fixture(scope="module")
def order():
    return order_history()


@pytest.fixture
def show(tmp_path, monkeypatch):
    def run(events, *options, width=100, encoding="utf-8", tty=False):
        stdout = io.TextIOWrapper(io.BytesIO(), encoding, newline="\n")
        stdout.isatty = lambda: tty
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(width))
            patch.setattr(sys, "stdout", stdout)
            assert main(["show", save(events, tmp_path), *options]) == 0
        return stdout.buffer.getvalue().decode(encoding)

    return run


def row(text, label):
    [line] = re.findall(rf"(?m)^[│├└ ]*{re.escape(label)}  .*", text)
    return line


def state(text, label):
    return re.match(r" *(left open|timed out|\w+)", row(text, label).partition(label)[2])[1]


def test_the_order_shows_its_retry_crash_and_cancelled_quote(show, order):
    text = show(order)

    assert "succeeded after 3d" in text
    assert re.search(r"succeeded +5s  x·+█", row(text, "charge step"))
    assert "attempt 1: GatewayDown: 503 Service Unavailable" in text
    assert "invocation 2: Runtime.ExitError" in text
    assert row(text, "freight_quote step").startswith("│ ├ ")
    assert re.search(r"left open +┊ +░+ ", row(text, "freight_quote step"))
    assert state(text, "timer") == "fired"


def test_a_long_wait_is_compressed_and_work_stays_to_scale(show):
    text = show(
        history(
            event("StepStarted", 0, "a", name="short"),
            event("StepSucceeded", 10, "a"),
            event("WaitStarted", 10, "w", name="month", Duration=2_592_000),
            invocation(0, 10),
            event("WaitSucceeded", 2_592_010, "w"),
            event("StepStarted", 2_592_010, "b", name="long"),
            event("StepSucceeded", 2_592_040, "b"),
            invocation(2_592_010, 2_592_040),
        )
    )
    short, long = row(text, "short step").count("█"), row(text, "long step").count("█")

    assert re.search(r"compressed +30d\n", text)
    assert row(text, "month wait").count("─") < short
    assert long / short == pytest.approx(3, abs=0.3)


def test_the_axis_labels_stand_over_their_times(show):
    text = show(history(event("StepStarted", 0, "a"), event("StepSucceeded", 20, "b", name="mark"), invocation(0, 60)))

    assert row(text, "mark step").index("█") == re.search(r"(?m)^ +time .*", text)[0].index("20s")


@pytest.mark.parametrize("width", [30, 44, 60, 80, 200])
def test_every_line_fits_the_width(show, order, width):
    nested = [
        event("ContextStarted", n, f"c{n}", parent=f"c{n - 1}" if n else None, name="名" * 99) for n in range(1200)
    ]

    for events in (order, history_full_of("長い名前 " * 80), history(*nested)):
        assert width - 3 <= max(map(wcswidth, show(events, width=width).splitlines())) <= width


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_wide_and_combining_names_line_up(show, encoding):
    names = ["plain", "注文を確認", "cafe\u0301", "🚚 ship", "결제", "ชำระเงิน", "❤\ufe0f", "長" * 90]
    events = history(*(event("StepSucceeded", 1, name, name=name) for name in names))

    lines = [line for line in show(events, encoding=encoding).splitlines() if "succeeded" in line]

    assert len(lines) == len(names)
    assert len({wcswidth(line.partition("succeeded")[0]) for line in lines}) == 1


async def test_a_name_that_was_stored_escaped_is_shown_as_written(show):
    @durable_execution
    async def handler(_, ctx):
        await ctx.wait(1, name="注文 café 🚚\x1b\u202e")

    assert state(show((await LocalRunner(handler).run()).history), r"注文 café 🚚\x1b\u202e wait") == "succeeded"


def test_colour_is_only_for_a_terminal_that_wants_it(show, order, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    plain, coloured = show(order), show(order, tty=True)
    monkeypatch.setenv("NO_COLOR", "1")

    assert "\x1b" not in plain
    assert "\x1b[31mattempt 1" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured).split() == plain.split()
    assert show(order, tty=True) == plain


def test_names_and_payloads_cannot_act_on_the_terminal(show):
    text = show(history_full_of("a\x1b[2J\r\n\x9b\u202e\ud800z"), width=200)

    assert text.replace("\n", "").isprintable()
    assert text.count(r"a\x1b[2J\r\n\x9b\u202e\ud800z") >= 8


async def test_a_cancel_from_outside_is_not_drawn_as_a_failure(show):
    @durable_execution(cancellable=True)
    async def handler(_, ctx):
        async with ctx.saga() as saga:
            saga.on_failure(lambda step, token: None, name="release")
            await ctx.wait_for_callback(lambda callback_id, step, token: None, name="approval")

    execution = await LocalRunner(handler).start()
    before = show(execution.history)
    await execution.cancel("changed my mind")
    text = show((await execution.wait()).history)

    assert (state(before, "execution"), state(before, "cancel request")) == ("running", "unused")
    assert [state(text, label) for label in ("execution", "approval wait for callback", "callback")] == [
        "cancelled"
    ] * 3
    assert (state(text, "cancel request"), state(text, "release step")) == ("received", "succeeded")
    assert "reason: changed my mind" in text
    assert "failed" not in text


async def test_a_request_that_never_came_is_no_cancellation(show):
    text = show((await LocalRunner(agent.handler).run("Oslo")).history)

    assert state(text, "cancel request") == "unused"
    assert "cancelled" not in text


async def test_a_batch_that_ends_early_shows_its_cancelled_branch(show):
    async def nap(step, token, seconds):
        await asyncio.sleep(seconds)

    @durable_execution
    async def handler(_, ctx):
        await ctx.map(
            [1, 50],
            lambda ctx, token, seconds: ctx.step(nap, seconds, name=f"nap-{seconds}"),
            item_name=lambda seconds, index: f"mirror-{seconds}",
            completion=Completion(min_successful=1),
        )

    text = show((await LocalRunner(handler).run()).history)

    assert (state(text, "mirror-1 item"), state(text, "mirror-50 item")) == ("succeeded", "cancelled")
    assert state(text, "nap-50 step") == "left open"
    assert "1 cancelled (MIN_SUCCESSFUL_REACHED)" in text


async def test_polls_are_attempts_and_only_the_last_errors_are_listed(show):
    def broken(step, token):
        raise OSError(f"try {step.attempt}")

    @durable_execution
    async def handler(_, ctx):
        await ctx.wait_for_condition(lambda n, step, token: n + 1, initial_state=0, until=lambda n: n == 4, name="poll")
        await ctx.step(broken, retry=Retry(attempts=5, delay=10, jitter=False))

    text = show((await LocalRunner(handler).run()).history)

    assert row(text, "poll wait for condition").count("█") == 4
    assert "4 attempts" in text
    assert state(text, "broken step") == state(text, "execution") == "failed"
    assert "2 earlier errors" in text
    assert re.findall(r"attempt (\d): OSError: try \1", text) == ["3", "4", "5"]


def test_a_running_execution_has_nothing_left_open(show):
    text = show(
        history(
            event("WaitStarted", 0, "w", name="nap", Duration=60, ScheduledEndTimestamp=START + 60),
            event("StepFailed", 1, "r", name="flaky", RetryDetails={"CurrentAttempt": 1, "NextAttemptDelaySeconds": 9}),
            event("StepStarted", 2, "s", name="busy"),
        )
    )

    labels = ("execution", "nap wait", "flaky step", "busy step")
    assert [state(text, label) for label in labels] == ["running", "waiting", "delayed", "started"]
    assert "due 2027-01-15 08:01:00 UTC" in text
    assert "History does not show the end of the last invocation." in text
    assert "left open" not in text


async def test_a_paused_and_then_stopped_execution(show):
    @durable_execution
    async def handler(_, ctx):
        await ctx.wait(3600, name="nap")

    execution = await LocalRunner(handler).start()
    paused = show((await execution.pause()).history)
    stopped = show((await execution.stop()).history)

    assert (state(paused, "execution"), state(paused, "nap wait")) == ("paused", "waiting")
    assert (state(stopped, "execution"), state(stopped, "nap wait")) == ("stopped", "left open")


def test_another_sdks_history_is_drawn_without_guessing(show):
    summary = {"Payload": '{"type":"ParallelResult","completionReason":"MIN_SUCCESSFUL_REACHED"}'}
    events = history(
        event("ContextStarted", 0, "1", parent="root", name="race", subtype="Parallel"),
        event("ContextStarted", 0, "1-1", parent="1", name="slow", subtype="ParallelBranch"),
        event("ContextSucceeded", 1, "1", Result=summary),
        event("StepSucceeded", 1, "2", name="unannounced", subtype="LlmCall", Result={"Truncated": True}),
        event("SomethingNew", 1),
        event("CallbackStarted", 1, "3", name="answer"),
        event("CallbackTimedOut", 9, "3", Error={"Truncated": True}),
        event("WaitStarted", 9, "4", name="nap"),
        event("WaitCancelled", 9, "4"),
        event("ExecutionTimedOut", 10),
    )
    for entry in events:  # as version 2 of the AWS CLI prints them
        entry["EventTimestamp"] = datetime.fromtimestamp(entry["EventTimestamp"], UTC).isoformat()

    text = show(events)

    labels = ("slow branch", "unannounced llm call", "answer callback", "nap wait", "execution")
    assert [state(text, label) for label in labels] == ["left open", "succeeded", "timed out", "cancelled", "timed out"]
    assert "(left out of this history)" in text


def test_an_arn_is_read_from_the_service_whichever_sdk_ran_it(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    with Server("--template", "official.yaml", cwd=Path(__file__).parents[1] / "serving" / "templates") as server:
        reply = server.client().invoke(FunctionName="Stories:live", DurableExecutionName="run-1", Payload='"squares"')
        reply["Payload"].close()
        arn = reply["DurableExecutionArn"]

        assert main(["show", arn, "--endpoint-url", server.url]) == 0
        text = capsys.readouterr().out
        assert main(["show", arn.replace("run-1", "run-2"), "--endpoint-url", server.url]) != 0
        refusal = capsys.readouterr().err

    assert text.startswith("run-1\nsucceeded after ")
    assert len(re.findall(r"(?m)^  [├└] .*item +succeeded", text)) == 3
    assert refusal.count("\n") == 1


def test_an_execution_that_has_only_started(show):
    assert re.search(r"running .* 0 operations", show(history()))


def test_thirty_thousand_operations_each_get_a_line(show):
    assert show(large_history(15_000)).count(" succeeded ") == 30_002


def test_json_is_the_history_and_can_be_shown_again(show, order):
    saved = json.loads(show(order, "--json"))

    assert (list(saved), saved["Events"]) == (["Events", "Cost"], order)
    assert show(saved["Events"]) == show(order)


def test_html_and_json_go_together(show, order, tmp_path):
    assert json.loads(show(order, "--json", "--html", str(tmp_path / "page.html")))["Events"] == order
    assert (tmp_path / "page.html").read_bytes().startswith(b"<!doctype html>")


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        (history(event("StepStarted", 0, "a"), event("StepStarted", 0, "b"))[::2], [], "Event 2 is missing"),
        (history(event("StepStarted", 0, "a", parent="gone")), [], "a context that the history does not start"),
        (history(event("WaitStarted", 0, "a", Duration=10**400)), [], "too large"),
        (history(), ["--html", "missing/page.html"], "cannot be written to missing/page.html"),
        (history(), ["--html", "history.json"], "would overwrite the history"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(events, options, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    assert main(["show", save(events, tmp_path), *options]) == 2

    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert json.loads((tmp_path / "history.json").read_text()) == {"Events": events}
