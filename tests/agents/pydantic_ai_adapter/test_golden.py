"""An agent's names, keys and payloads are a stored format: an execution that an earlier release began must go on."""

from pathlib import Path

import pytest

from durable_execution.testing import replay
from tests.compatibility.goldens import read
from tests.compatibility.loading import load

HISTORY = Path(__file__).with_name("golden.json")
RESULT = ["re: re: a cb d LookupError('e')", 3, "re: refunded f"]


@pytest.fixture
def golden(kit):
    from . import golden

    golden.ran.clear()
    return golden


async def test_the_history_is_replayed_with_no_call(golden):
    report = await replay(golden.handler, HISTORY)

    assert report, str(report)
    assert golden.ran == []


@pytest.mark.parametrize(
    ("last", "bodies"),
    [
        (("WaitStarted", None), None),
        (("StepSucceeded", "streamed.approval.ask"), ["refund", ("refund:f", "refunded f")]),
    ],
    ids=["among its tools", "at its approval"],
)
async def test_the_history_is_resumed(last, bodies, golden):
    events = read(HISTORY)["Events"]
    cut = [(event["EventType"], event.get("Name")) for event in events].index(last) + 1

    async with load(golden, "agent", events[:cut]) as stage:
        await (await stage.execution.callback("streamed.approval")).succeed({"approvals": {"call_0": True}})
        execution = await stage.execution.wait()

    assert execution.result == RESULT
    assert ("consult:a flip:bc nap:d fail:e",) not in golden.ran
    assert bodies in (None, golden.ran)
