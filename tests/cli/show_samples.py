"""Histories to draw, and the ways to find their rows in a page."""

import asyncio
import json
from pathlib import Path
from unittest import mock

from durable_execution.testing import LocalRunner
from integration_functions import demo, fakes

from . import club

START = 1_800_000_000
MARKUP = """</script></title><!-- <img src=x onerror="document.title='ran'"> $data &amp;"""


def order_history():
    with mock.patch.object(fakes, "gateway", type(fakes.gateway)()), mock.patch.dict(fakes.manager_inbox):
        return asyncio.run(demo.run_order()).history


async def subscription_history(plan="pro"):
    """Two executions, with a reply and a refusal in the first."""
    execution = await LocalRunner(club.subscription).start("basic")
    await execution.ask(club.Upgrade(plan), id="up")
    await execution.send({"x": 1}, id="odd")
    await execution.advance(65 * 86_400)
    await execution.send(club.Leave("moved"), id="bye")
    return (await execution.wait()).history


def event(kind, at, operation=None, *, parent=None, name=None, subtype=None, **details):
    """One event in the service's form, `at` seconds after the start."""
    identity = {"Id": operation, "ParentId": parent, "Name": name, "SubType": subtype}
    return {"EventType": kind, "EventTimestamp": START + at, f"{kind}Details": details} | {
        key: value for key, value in identity.items() if value is not None
    }


def invocation(start, end):
    return event("InvocationCompleted", end, StartTimestamp=START + start, EndTimestamp=START + end)


def history(*events, name="sample", payload="{}"):
    events = [event("ExecutionStarted", 0, "root", name=name, Input={"Payload": payload}), *events]
    return [{**entry, "EventId": number} for number, entry in enumerate(events, 1)]


def large_history(items):
    """A map with two operations for each item."""
    events = [event("ContextStarted", 0, "map", name="resize", subtype="Map")]
    for index in range(items):
        at, item, step, result = index / 100, f"item{index}", f"step{index}", {"Payload": str(index)}
        events += [
            event("ContextStarted", at, item, parent="map", name=f"photo-{index}", subtype="MapIteration"),
            event("StepStarted", at, step, parent=item, name=f"scale-{index}", subtype="Step"),
            event("StepSucceeded", at + 0.01, step, parent=item, Result=result),
            event("ContextSucceeded", at + 0.01, item, parent="map", Result=result),
        ]
    end = items / 100
    return history(*events, event("ContextSucceeded", end, "map"), invocation(0, end), event("ExecutionSucceeded", end))


def history_full_of(text):
    """Has `text` wherever a user's text can be."""
    error = {"Payload": {"ErrorType": text, "ErrorMessage": text, "ErrorData": text, "StackTrace": [text]}}
    return history(
        event("ChainedInvokeStarted", 0, text, name=text, subtype=text, FunctionName=text, Input={"Payload": text}),
        event("ChainedInvokeSucceeded", 1, text, Result={"Payload": text}),
        event("ContextStarted", 1, "context", name=text),
        event("StepFailed", 1, "failed", parent="context", name=text, Error=error),
        event("StepSucceeded", 1, "token", subtype="Cancel", Result={"Payload": json.dumps({"reason": text})}),
        event("WaitStarted", 1, "open", parent="context", name=text, Duration=5),
        event("ContextFailed", 2, "context", Error=error),
        event("ExecutionFailed", 2, Error=error),
        name=text,
        payload=text,
    )


def row(page, name):
    return page.locator(".row", has=page.locator("b").get_by_text(name, exact=True))


async def names(page):
    return await page.locator(".row b").all_text_contents()


def save(events, folder):
    path = Path(folder, "history.json")
    path.write_text(json.dumps({"Events": events}))
    return str(path)
