"""Messages, patches, holds and chains, in `show` and in the timeline."""

import asyncio
import json
import re

import pytest

from durable_execution import durable_execution
from durable_execution.protocol.kinds import LABELS
from durable_execution.testing import LocalRunner
from durable_execution.testing.timeline import timeline

from ..test_timeline import texts
from . import club
from .show_samples import event, history, subscription_history
from .test_show import row, show, state  # noqa: F401


@pytest.fixture(scope="module")
def subscription():
    return asyncio.run(subscription_history())


def slot(number, outcome=None, **details):
    identity = {"operation": f"slot{number}", "name": f"inbox-{number}", "subtype": "Inbox"}
    opened = [event("CallbackStarted", 0, **identity, CallbackId="id")]
    return opened + ([event(f"Callback{outcome}", 1 + number, **identity, **details)] if outcome else [])


def note(subtype, payload, at=5):
    return event("StepSucceeded", at, f"{subtype}{at}", subtype=subtype, Result={"Payload": payload})


def test_a_chain_is_drawn_with_its_messages(show, subscription):  # noqa: F811
    text = show(subscription)

    assert re.search(r"succeeded after 65d .* 2 executions", text)
    assert 'input  "basic"\nstate  {"plan":"pro"}\nresult "left pro"' in text
    assert [state(text, f"execution {number}") for number in (1, 2)] == ["continued", "succeeded"]
    assert re.search(r'up message +replied .*●.*\n.* Upgrade {"plan":"pro"}\n.* reply: "Upgrade to pro"', text)
    assert re.search(r'odd message +refused .*\n.* {"x":1}\n.* Its keys', text)
    assert re.search(r"prorate patch +new code", text)
    assert row(text, "bye message").startswith("  └ ")
    assert text.index("up message") < text.index("bill step") < text.index("hand-over") < text.index("execution 2")
    assert show(subscription, encoding="ascii").count("@") == text.count("●")


def test_slots_and_seals_look_like_neither_failures_nor_callbacks(show, subscription):  # noqa: F811
    for text in (show(subscription), "\n".join(timeline(subscription))):
        assert re.findall(r"(?i)fail|seal|inbox-|\$durable|received|waiting", text) == []
    assert re.findall(r"cancel request +(\w+)", show(subscription)) == ["unused"] * 2


def test_the_timeline_tells_each_execution_afresh(subscription):
    lines = [line.strip() for line in texts(subscription)]

    assert [line for line in lines if line.startswith(("exec", "inbox", "message", "state", "patch"))] == [
        'execution started  "basic"',
        "patch prorate: new code",
        'state: published  {"plan":"basic"}',
        "inbox: opened",
        'message up: arrived  Upgrade {"plan":"pro"}',
        'state: published  {"plan":"pro"}',
        'message up: replied  "Upgrade to pro"',
        'message odd: arrived  {"x":1}',
        "message odd: refused  Its keys, ['x'], are not those of Upgrade or Downgrade or Leave.",
        "execution continued as new",
        'execution 2 started  "pro"',
        "patch prorate: new code",
        "inbox: opened",
        'message bye: arrived  Leave {"reason":"moved"}',
        'execution succeeded  "left pro"',
    ]
    assert lines.count("-- invocation 1 ended") == 2


async def test_inherited_and_unread_messages(show):  # noqa: F811
    execution = await LocalRunner(club.sleeper).start()
    await execution.send(1, id="one")
    await execution.send(2, id="two")

    assert state(show(execution.history), "inbox") == "open"
    text = show((await execution.wait()).history)
    assert re.findall(r"(\w+) message +(\w+)", text)[:4] == [
        ("one", "arrived"),
        ("two", "arrived"),
        ("one", "inherited"),
        ("two", "unread"),
    ]


def test_repeats_and_what_is_no_message(show):  # noqa: F811
    letter = {"Payload": '{"id":"a","body":1}'}
    events = history(
        *slot(0, "Succeeded", Result=letter),
        *slot(1, "Succeeded", Result=letter),
        *slot(2, "Succeeded", Result={"Payload": "hello"}),
        *slot(3, "Failed", Error={"Payload": {"ErrorMessage": "no"}}),
        note("Refusal", '{"id":null,"reason":"Not JSON."}'),
        note("Refusal", '{"id":null,"reason":"Its slot was failed."}', at=6),
    )

    text = show(events)

    assert re.findall(r"message  +(\w+)", text) == ["arrived", "repeat", "refused", "refused"]
    assert re.search(r"hello\n.*Not JSON", text)
    assert "no slot is free" in text
    assert texts(events)[3:7] == [
        "  message a: dropped as a repeat  1",
        "  message: arrived  hello",
        "  message: arrived as an error  no",
        "  message: refused  Not JSON.",
    ]


async def test_a_hold_says_why_until_the_code_is_rolled_back(show):  # noqa: F811
    name = "first"

    @durable_execution(on_nondeterminism="hold")
    async def handler(event, ctx):
        await ctx.wait(10, name=name)
        await ctx.wait(3600, name="later")

    execution = await LocalRunner(handler).start()
    name = "renamed"
    await execution.advance(30)

    text = show(execution.history)
    assert (text.splitlines()[1][:7], "the code does not match the history" in text) == ("on hold", True)
    assert "hold nondeterminism: started, for 1m, as the code does not match the history" in execution.timeline
    name = "first"
    await execution.advance(60)
    text = show(execution.history)
    assert (state(text, "execution"), state(text, "nondeterminism hold")) == ("running", "ended")


def test_a_failing_seal_or_hand_over_is_not_folded(show):  # noqa: F811
    failure = {"Error": {"Payload": {"ErrorMessage": "Allow it."}}, "RetryDetails": {"NextAttemptDelaySeconds": 1}}
    events = history(*(event("StepFailed", 1, kind, subtype=kind, **failure) for kind in ("Seal", "HandOver")))

    assert show(events).count("attempt 1: Allow it.") == 2
    assert texts(events)[1:] == [f"  {kind}: attempt 1 failed, next in 1s  Allow it." for kind in ("seal", "hand-over")]


def test_a_history_without_payloads_is_still_drawn(show):  # noqa: F811
    left_out = {"Truncated": True}
    events = history(*slot(0, "Succeeded", Result=left_out), *slot(1, "Failed", Error=left_out))

    text = show(events)

    assert (state(text, "inbox"), state(text, "message"), "left out" in text) == ("closed", "arrived", True)
    assert texts(events)[1:] == ["  inbox: opened", "  message: arrived"]


@pytest.mark.parametrize("payload", ["", "[1]", '{"id":[],"ids":7,"name":{},"reason":1,"value":2,"patched":3}'])
def test_records_of_another_form_are_shown_as_they_are(show, payload):  # noqa: F811
    events = history(*(note(subtype, payload) for subtype in LABELS), event("ExecutionFailed", 9))

    assert "failed after 9s" in show(events)
    assert texts(events)[-1] == "execution failed"


def test_what_a_sender_wrote_stays_text(show):  # noqa: F811
    text = "a\x1b[2J\x9b\r\n\u202eb"
    every = json.dumps(
        dict.fromkeys(("id", "type", "body", "value", "reason", "name", "patched"), text), ensure_ascii=False
    )
    notes = (note(subtype, every) for subtype in ("Reply", "Refusal", "Publish", "Patch"))
    events = history(*slot(0, "Succeeded", Result={"Payload": every}), *notes)

    for lines in (show(events).split("\n"), timeline(events)):
        assert all(line.isprintable() for line in lines)
        assert sum(r"\x9b" in line for line in lines) >= 5
