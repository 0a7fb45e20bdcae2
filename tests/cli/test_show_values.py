"""What the terminal, the page's data and a timeline say of failed items, stored values, timers and crashes."""

import asyncio
import json
import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from durable_execution import Completion, Retry, durable_execution
from durable_execution.cli.drawing.model import drawing_of
from durable_execution.cli.drawing.page import page_data
from durable_execution.cli.drawing.terminal import draw
from durable_execution.testing import LocalRunner
from durable_execution.testing.cost import cost_of
from durable_execution.testing.readable import readable_value
from durable_execution.testing.timeline import timeline

from .show_samples import event, history, large_history


def told(events):
    """In the terminal, in the page's data, and in a timeline."""
    drawing, cost = drawing_of(events), cost_of(events)
    text = "\n".join(draw(drawing, cost, width=160, colour=False, encoding="utf-8"))
    return text, page_data(drawing, events, cost), "\n".join(timeline(events))


def named(data, name):
    return next(row for row in data["rows"] if name in (row.get("name"), row["kind"]))


async def check(ctx, token, number):
    if number == 1:
        raise ValueError("no address")
    return number


LINE = check.__code__.co_firstlineno + 2


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("kind", "member"), [("map", "item"), ("parallel", "branch")])
async def test_a_batch_that_tolerates_a_failure_says_so_at_every_level(kind, member, flat):
    async def outer(ctx, token):
        options = {"completion": Completion(tolerated_failures=1), "flat": flat, "name": "send"}
        if kind == "map":
            await ctx.map(range(3), check, **options)
        else:
            await ctx.parallel([lambda ctx, token, n=n: check(ctx, token, n) for n in range(3)], **options)

    @durable_execution
    async def handler(_, ctx):
        await ctx.run_in_child_context(outer)

    text, data, lines = told((await LocalRunner(handler).run()).history)
    batch = named(data, "send")

    assert re.search(rf"send {kind} +had failures", text)
    assert f"test_show_values.py:{LINE}, in check" in text
    assert (batch["state"], batch["tone"], batch["note"]) == ("had failures", "bad", "1 failed, 2 succeeded")
    assert batch["result"].splitlines()[:2] == [
        f"{member} 0: succeeded  0",
        f"{member} 1: failed  ValueError: no address",
    ]
    assert [named(data, name)["failuresInside"] for name in ("outer", "execution")] == [1, 1]
    assert f"{kind} send: had failures, 1 failed, 2 succeeded" in lines
    assert f"ValueError: no address  at test_show_values.py:{LINE}" in lines


@pytest.mark.parametrize(
    ("result", "child", "state"),
    [
        ({"Truncated": True}, ("ContextFailed", "MapIteration"), "had failures"),
        ({"Truncated": True}, ("ContextSucceeded", "MapIteration"), "succeeded"),
        ({"Payload": ""}, ("StepFailed", "Step"), "had failures"),
        ({"Payload": '{"$t":"s3","v":{"bucket":"b","key":"k"}}'}, ("StepSucceeded", "Step"), "ended"),
        ({"Payload": '{"all":[{"status":"FAILED","error":{}}]}'}, ("StepSucceeded", "Step"), "had failures"),
        ({"Payload": '{"type":"MapResult","failureCount":2}'}, ("StepSucceeded", "Step"), "had failures"),
        ({"Payload": '{"reason":"","items":[["FAILED",{"ErrorType":7}]]}'}, ("StepSucceeded", "Step"), "had failures"),
        ({"Payload": '{"reason":"","items":[7]}'}, ("StepSucceeded", "Step"), "ended"),
    ],
)
def test_a_map_succeeds_only_if_history_shows_that_no_item_failed(result, child, state):
    _, data, lines = told(
        history(
            event("ContextStarted", 0, "m", name="send", subtype="Map"),
            event(child[0], 1, "c", parent="m", subtype=child[1]),
            event("ContextSucceeded", 1, "m", subtype="Map", Result=result),
        )
    )

    assert named(data, "send")["state"] == state
    assert f"map send: {state}" in lines


class City(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def capitalized(cls, name):
        return name.title()


@dataclass
class Stay:
    since: date
    price: Decimal


async def test_values_and_names_read_as_they_were_written():
    def typed(step, token) -> City:
        return City(name="évora")

    @durable_execution
    async def handler(_, ctx):
        await ctx.step(typed, name="注文")
        await ctx.step(lambda *_: {(1, 2): Stay(date(2027, 1, 2), Decimal("1.10")), 3: timedelta(hours=1)}, name="mix")
        await ctx.map([1], lambda ctx, token, _: ctx.step(typed), name="all")

    execution = await LocalRunner(handler).run()
    _, data, lines = told(execution.history)

    assert '"$t":"typed"' in execution.operations[0].payload
    assert 'step 注文: attempt 1 succeeded  {"name":"Évora"}' in lines
    assert named(data, "mix")["result"] == '{"[1,2]":{"since":"2027-01-02","price":"1.10"},"3":"1:00:00"}'
    assert named(data, "all")["result"] == 'item 0: succeeded  {"name":"Évora"}'
    assert "$t" not in json.dumps(data)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ('{"$t":"typed","v":{"$t":"set","v":[1.10,1e999]},"p":{}}', '{"$t":"set","v":[1.10,1e999]}'),
        ('{"$t":"modeljson","c":"a:B","v":"{\\"a\\":12345678901234567890}"}', '{"a":12345678901234567890}'),
        (r'{"a": "caf\u00e9 \ud83d\ude9a \\u00e9 \u001b \ud800"}', r'{"a": "café 🚚 \\u00e9 \u001b \ud800"}'),
        *((same, same) for same in ('{"$t":"new","v":1}', '{"$t":[],"v":1}', '{"$t":"model","v":1}', r'"\u00e9" x')),
    ],
)
def test_only_the_sdks_own_tags_and_jsons_escapes_are_taken_off(stored, shown):
    assert readable_value(stored) == shown


def test_an_input_or_an_answer_keeps_its_own_tags():
    text = '{"$t":"typed","v":"\\u00e9"}'
    _, data, lines = told(history(event("CallbackSucceeded", 1, "c", Result={"Payload": text}), payload=text))

    assert named(data, "execution")["input"] == named(data, "callback")["result"] == '{"$t":"typed","v":"é"}'
    assert lines.count('{"$t":"typed","v":"é"}') == 2


async def test_a_timeout_that_was_not_needed_is_no_cancellation():
    @durable_execution(cancellable=True)
    async def handler(_, ctx):
        async with asyncio.timeout(100):
            await ctx.wait_for_callback(lambda *_: None, name="approval")

    execution = await LocalRunner(handler).start()
    await (await execution.callback("approval")).succeed("yes")
    text, data, lines = told((await execution.wait()).history)

    assert re.search("timer +not fired", text)
    assert "left open" not in text + lines
    assert not any(row.get("notable") for row in data["rows"])
    assert {"timer: not fired", "cancel request: unused"} <= {line[16:] for line in lines.splitlines()}
    assert "submitter: attempt 1 succeeded" in lines


async def test_a_crash_has_its_request_id_and_time_and_each_error_its_line():
    def flaky(step, token):
        if step.attempt == 1:
            raise OSError("down")
        if step.attempt == 2:
            raise KeyError("id")

    @durable_execution
    async def handler(_, ctx):
        await ctx.step(flaky, retry=Retry(attempts=3))

    events = (await LocalRunner(handler).crash(after="flaky").run()).history
    text, data, lines = told(events)
    [crash] = [details for each in events if (details := each.get("InvocationCompletedDetails", {})).get("Error")]
    [shown] = [each for each in named(data, "invocations")["attempts"] if each["outcome"] == "failed"]
    request, started = f"request {crash['RequestId']}", re.match("started .* UTC", shown["when"])[0]

    assert (shown["request"], request in text, request in lines, started in text) == (request, True, True, True)
    origins = [each["error"]["origin"] for each in named(data, "flaky")["attempts"][:2]]
    assert len(set(origins)) == 2
    assert all(origin in text for origin in origins)


def test_a_long_event_log_says_what_it_leaves_out():
    _, data, _ = told(large_history(1250))

    assert data["logTitle"] == "Event log (the first 5,000 of 5,005 events)"
    assert data["log"].endswith("… and 5 more events, which `show --json` prints")
