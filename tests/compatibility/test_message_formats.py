"""What passes between executions, senders and the directory. `v0_4/formats.json` is frozen."""

import json

from durable_execution.chains.directory import Listing
from durable_execution.client.arguments import message
from durable_execution.integrations.dynamodb import Directory
from durable_execution.protocol import continuations, messages
from durable_execution.protocol.continuations import Envelope, Origin
from durable_execution.testing import LocalRunner
from tests.compatibility.goldens import HERE, read
from tests.messages.support import Add, Leave, counter

FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:workflow:$LATEST"
FIRST, STARTED_MS = f"{FUNCTION}/durable-execution/sum/1f", 1_735_689_600_000
ORIGIN = Origin(FIRST, STARTED_MS, continuations.input_digest('{"b": 1.0, "a": "é"}'))


class Items(dict):
    def put_item(self, *, Item, **_):
        self[Item["id"]["S"]] = {key: value for key, value in Item.items() if key != "expires"}

    def get_item(self, *, Key, **_):
        return {"Item": self.get(Key["id"]["S"])}


def listing(name):
    return Listing(ORIGIN, 1, 9, f"{FUNCTION}/durable-execution/{name}/2e", {3: "callback"}, "5", False)


def written():
    sent = [message(body, id)[1] for id, body in [("a", Add(2)), ("é", {"amount": 3}), ("z", Leave())]]
    name = continuations.successor_name("sum", FIRST, STARTED_MS)
    envelope = Envelope(ORIGIN, 1, FIRST, STARTED_MS, "live", "5", sent[:2], [messages.id_digest("old")], "5")
    pointer = continuations.write_pointer(listing(name).arn, envelope)
    Directory("table", client=(items := Items()))._store(listing(name), is_new=True)
    return {
        "messages": sent,
        "name": name,
        "envelope": envelope.write(),
        "pointer": pointer,
        "escaped": continuations.escape(pointer, "workflow"),
        "items": items,
    }


def golden():
    return read(HERE / "v0_4" / "formats.json")


def test_the_same_bytes_are_written():
    assert written() == golden()


async def test_a_successor_goes_on_from_a_stored_envelope():
    stored, runner = golden(), LocalRunner(counter())
    execution = runner._handle(
        runner.client.start("workflow:live", json.loads(stored["envelope"]), name=stored["name"])
    )

    await execution.send(Add(100), id="old")
    await execution.send(Leave())

    assert (await execution.wait()).result == 5 + 2 + 3


def test_stored_results_messages_and_items_are_read():
    stored = golden()
    directory, expected = Directory("table", client=Items(stored["items"])), listing(stored["name"])

    assert continuations.read_pointer(stored["pointer"], "workflow") == expected.arn
    assert continuations.read_pointer(stored["escaped"], "workflow") is None
    assert continuations.unescape(stored["escaped"], "workflow") == stored["pointer"]
    assert (directory._find("workflow", "sum"), directory._origin_of(expected.arn)) == (expected, ORIGIN)
    letters = [
        (letter.id, letter.class_name, json.loads(letter.body))
        for letter in map(messages.read_message, stored["messages"])
    ]
    assert letters == [("a", "Add", {"amount": 2}), ("é", None, {"amount": 3}), ("z", "Leave", {})]
