import asyncio
from contextlib import suppress

import pytest

from durable_execution import CancellationTokenSource, DurableError, Retry, durable_execution
from durable_execution.testing import LocalRunner
from durable_execution.testing.timeline import timeline


def texts(events):
    """The lines without their times."""
    return [line.lstrip().split("  ", 1)[1] for line in timeline(events)]


def event(event_type, at=0, details=None, **identity):
    return {"EventType": event_type, "EventTimestamp": 1_800_000_000 + at, f"{event_type}Details": details, **identity}


async def test_attempts_nesting_invocations_and_a_crash():
    def flaky(step, token):
        if step.attempt == 1:
            raise OSError("down")
        return 7

    async def child(ctx, token):
        return await ctx.step(flaky, retry=Retry(delay=90, jitter=False))

    @durable_execution
    async def handler(event, ctx):
        return await ctx.run_in_child_context(child)

    execution = await LocalRunner(handler).crash(after="child").run([1])
    line, crash = flaky.__code__.co_firstlineno + 2, execution.history[-3]["InvocationCompletedDetails"]

    assert texts(execution.history) == [
        "execution started  [1]",
        "  context child: started",
        "    step flaky: attempt 1 started",
        f"    step flaky: attempt 1 failed, next in 1m 30s  OSError: down  at test_timeline.py:{line}",
        "-- invocation 1 ended",
        "    step flaky: attempt 2 started",
        "    step flaky: attempt 2 succeeded  7",
        "  context child: succeeded  7",
        f"-- invocation 2 failed  Runtime.ExitError: Crashed after 'child' was recorded  request {crash['RequestId']}",
        "-- invocation 3 ended",
        "execution succeeded  7",
    ]


async def test_waits_invokes_polls_and_callbacks():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(86_401, name="pause")
        await ctx.invoke("double", 2)
        poll = Retry(delay=3, jitter=False)
        await ctx.wait_for_condition(lambda n, step, token: n + 1, initial_state=-1, poll=poll, name="ready")
        await (await ctx.create_callback(name="answer", timeout=60, heartbeat_timeout=3600)).result()

    execution = await LocalRunner(handler, {"double": lambda event, context: event * 2}).run()

    *lines, end = (text for text in texts(execution.history)[1:] if not text.startswith("--"))
    assert lines[:-1] == [
        "  wait pause: started, for 1d 1s",
        "  wait pause: succeeded",
        "  invoke: started, calls double  2",
        "  invoke: succeeded  4",
        "  wait for condition ready: attempt 1 started",
        "  wait for condition ready: attempt 1 succeeded, next in 3s  0",
        "  wait for condition ready: attempt 2 started",
        "  wait for condition ready: attempt 2 succeeded  1",
        "  callback answer: started, timeout 1m, heartbeat timeout 1h",
    ]
    assert lines[-1].startswith("  callback answer: timed out  Callback.Timeout")
    assert end.startswith("execution failed  CallbackTimeoutError: ")


async def test_what_a_cancel_leaves_open_is_named_once_where_its_context_ends():
    async def cancel_and_hang(step, token, source):
        await asyncio.sleep(1)
        source.cancel("enough")
        await asyncio.sleep(60)

    async def inner(ctx, token, source):
        await ctx.step(cancel_and_hang, source, name="slow")

    async def outer(ctx, token):
        source = CancellationTokenSource()
        with suppress(DurableError):
            await ctx.run_in_child_context(inner, source, token=source.token)

    @durable_execution
    async def handler(event, ctx):
        await ctx.create_callback(name="ignored")
        await ctx.run_in_child_context(outer)

    execution = await LocalRunner(handler).run()

    assert texts(execution.history)[5:] == [
        '    token: fired  {"reason": "enough"}',
        "    context inner: left open",
        "      step slow: left open",
        "  context outer: succeeded",
        "-- invocation 1 ended",
        "  callback ignored: left open",
        "execution succeeded",
    ]


def test_times_count_from_the_first_event_and_line_up():
    events = [event("ExecutionStarted", 10), event("ExecutionPaused", 69.9996), event("ExecutionTimedOut", 262_871.25)]

    assert timeline(events) == [
        "   00:00:00.000  execution started",
        "   00:01:00.000  execution paused",
        "3d 01:01:01.250  execution timed out",
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J", r"\x1b[2J"),
        ("a\r\nb", r"a\r\nb"),
        ("\x9b\x7f", r"\x9b\x7f"),
        ("\u202e\u2028\ud800", r"\u202e\u2028\ud800"),
        ("café 注文", "café 注文"),
        ("x" * 81, "x" * 77 + "..."),
    ],
    ids=["escape", "newline", "c1", "unicode-controls", "readable", "long"],
)
def test_names_payloads_and_errors_stay_text(text, shown):
    events = [
        event("ContextSucceeded", details={"Result": {"Payload": text}}, Id="1", Name=text),
        event("ExecutionFailed", details={"Error": {"Payload": {"ErrorMessage": text}}}),
    ]

    assert texts(events) == [f"  context {shown}: succeeded  {shown}", f"execution failed  {shown}"]


def test_a_history_without_data_or_with_unknown_events_is_still_shown():
    events = [
        event("StepFailed", details={"Error": {"Truncated": True}}, Id="1", ParentId="not on this page"),
        event("InvocationCompleted", details={"Error": {"Truncated": True}}),
        event("SomethingNew"),
    ]

    assert texts(events) == ["  step: attempt 1 failed", "-- invocation 1 failed", "SomethingNew"]
    assert timeline([]) == []
