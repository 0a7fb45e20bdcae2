"""Executions that an earlier release left in flight run to the same end, and repeat no finished work."""

import gzip
import hashlib
import json
import re
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest

from durable_execution.client.state import operations_in
from durable_execution.protocol import ids
from durable_execution.protocol.continuations import read_pointer, successor_name
from durable_execution.protocol.qualifiers import execution_name_of
from durable_execution.protocol.records import OUTCOMES, wire_name
from durable_execution.runtime.order import ordering
from durable_execution.serialization import tagged
from durable_execution.testing import replay
from tests.compatibility.goldens import (
    HERE,
    answers_to,
    bodies_in,
    outcome,
    read,
    rewrite_rows,
    workflows_of,
)
from tests.compatibility.loading import load
from tests.compatibility.record import STARTED_AT, record
from tests.serving.harness import Server, eventually

FOLDERS = sorted(HERE.glob("v*_*"))
FIRST = HERE / "v0_1"
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
each_history = pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{folder.name}-{name}")
        for folder in FOLDERS
        for name in read(folder / "expected.json")
    ],
)


def events_of(folder, name):
    return read(folder / "histories" / f"{name}.json")["Events"]


def loaded(folder, name):
    return load(workflows_of(folder), read(folder / "expected.json")[name]["function"], events_of(folder, name))


@each_history
async def test_a_history_is_resumed(folder, name, capsys):
    expected = read(folder / "expected.json")[name]
    saved = operations_in(events_of(folder, name))

    async with loaded(folder, name) as stage:
        assert operations_in(stage.execution.history) == saved
        assert await stage.finish() == expected["outcome"]

    bodies = bodies_in(capsys.readouterr().out)
    assert bodies == expected["bodies"]
    assert {wire.get("Name") for wire in saved if wire["Status"] in OUTCOMES}.isdisjoint(map(wire_name, bodies))


@each_history
async def test_a_history_file_is_replayed_with_its_finished_contexts(folder, name):
    handler = workflows_of(folder).FUNCTIONS[read(folder / "expected.json")[name]["function"]]

    assert await replay(handler, folder / "histories" / f"{name}.json", deep=True)


def copy_database(folder, path):
    """In any year, the copy's executions began a week ago: its short timers are overdue, and its timeouts are not."""
    path.write_bytes(gzip.decompress((folder / "state.db.gz").read_bytes()))
    shift = round((time.time() - 7 * 86_400 - STARTED_AT) * 1000)
    with closing(sqlite3.connect(path)) as db:
        rewrite_rows(db, partial(re.sub, r"(?<=[: ])\d{13}(?=[,}])", lambda ms: str(int(ms[0]) + shift)))
        for arn, text in db.execute("SELECT arn, json FROM operations").fetchall():
            if (operation := json.loads(text))["sub_type"] == "Successor":  # its name follows from the start time
                moved = successor_name(execution_name_of(arn), arn, round(STARTED_AT * 1000) + shift)
                rewrite_rows(db, partial(re.sub, json.loads(operation["result"])["name"], moved))
    return path


@each_folder
def test_a_database_is_resumed_by_serve(folder, tmp_path):
    expected = read(folder / "expected.json")
    db = copy_database(folder, tmp_path / "state.db")

    with Server("--template", folder / "template.yaml", "--max-workers", 2, db=db) as server:
        client = server.client()
        arns = {}
        for function in {each["function"] for each in expected.values()}:
            for found in client.list_durable_executions_by_function(FunctionName=function)["DurableExecutions"]:
                if (name := found["DurableExecutionName"]) not in expected:  # a successor
                    continue
                arns[name] = found["DurableExecutionArn"]
                for callback_id, answer in answers_to(events_of(folder, name)):
                    client.send_durable_execution_callback_success(CallbackId=callback_id, Result=answer.encode())
                if found["Status"] == "PAUSED":
                    client.resume_durable_execution(DurableExecutionArn=arns[name])

        def ended(arn):
            description = client.get_durable_execution(DurableExecutionArn=arn, IncludeExecutionData=True)
            if (successor := read_pointer(description.get("Result"), arn)) is not None:
                return ended(successor)
            return "EndTimestamp" in description and outcome(description)

        outcomes = {name: eventually(partial(ended, arn)) for name, arn in arns.items()}
        assert outcomes == {name: each["outcome"] for name, each in expected.items()}
        for name, arn in arns.items():
            saved = events_of(folder, name)
            events = client.get_durable_execution_history(DurableExecutionArn=arn, MaxItems=len(saved))["Events"]
            assert [(e["EventType"], e.get("Id")) for e in events] == [(e["EventType"], e.get("Id")) for e in saved]
        bodies = sorted(["queued", *(body for each in expected.values() for body in each["bodies"])])
        eventually(lambda: len(bodies_in(server.output())) >= len(bodies))

    assert bodies_in(server.output()) == bodies


def test_the_first_database_holds_every_kind_of_record(tmp_path):
    with closing(sqlite3.connect(copy_database(FIRST, tmp_path / "state.db"))) as db:
        executions, operations, queue = (
            [json.loads(text) for (text,) in db.execute(f"SELECT json FROM {table}")]
            for table in ("executions", "operations", "queue")
        )
    statuses = {}
    for operation in operations:
        statuses.setdefault(f"{operation['type']} {operation['sub_type']}", set()).add(operation["status"])
    payloads = "\n".join(operation["result"] or "" for operation in operations)
    marks = ['"$t":"s3"', '"$t":"model"', '"$t":"dataclass"', '{"lines":[{', "CANCELLED", "MIN_SUCCESSFUL_REACHED"]

    assert {kind: " ".join(sorted(found)) for kind, found in statuses.items()} == {
        "EXECUTION None": "STARTED",
        "STEP Step": "FAILED PENDING READY STARTED SUCCEEDED",
        "STEP WaitForCondition": "FAILED PENDING",
        "STEP Timer": "SUCCEEDED",
        "STEP Cancel": "SUCCEEDED",
        "STEP Order": "SUCCEEDED",
        "WAIT Wait": "CANCELLED STARTED SUCCEEDED",
        "WAIT Timer": "CANCELLED STARTED SUCCEEDED",
        "CALLBACK Callback": "FAILED STARTED SUCCEEDED TIMED_OUT",
        "CALLBACK CancelRequest": "STARTED SUCCEEDED",
        "CHAINED_INVOKE ChainedInvoke": "FAILED STARTED SUCCEEDED",
        "CONTEXT RunInChildContext": "FAILED STARTED SUCCEEDED",
        "CONTEXT WaitForCallback": "FAILED STARTED SUCCEEDED",
        "CONTEXT Map": "STARTED SUCCEEDED",
        "CONTEXT MapIteration": "STARTED SUCCEEDED",
        "CONTEXT Parallel": "STARTED SUCCEEDED",
        "CONTEXT ParallelBranch": "FAILED STARTED SUCCEEDED",
    }
    assert [mark for mark in marks if mark not in payloads] == []
    assert {op["sub_type"] for op in operations if op["options"].get("ReplayChildren")} == {"RunInChildContext", "Map"}
    batches = {op["id"]: op["sub_type"] for op in operations if op["sub_type"] in ("Map", "Parallel")}
    assert {batches.get(op["parent_id"]) for op in operations if op["type"] == "STEP"} == {"Map", "Parallel", None}
    named = {operation["name"]: operation for operation in operations}
    assert (named["recall"]["status"], named["refund"]["status"]) == ("SUCCEEDED", "PENDING")  # a saga, half undone
    assert ("notify" in named, "archive" in named) == (True, False)  # a shield, half done
    assert (named["at most once"]["status"], named["until"]["status"]) == ("STARTED", "SUCCEEDED")
    assert '"fields":{"code":"51"' in named["charge"]["error"]["ErrorData"]
    assert r"caf\xe9 \u65e5\u672c" in named
    assert {"parent", "pause", "running"} <= {key for row in executions for key, value in row.items() if value}
    assert len(queue) == 1


def another_digest(monkeypatch):
    monkeypatch.setattr(ids, "_LONG", hashlib.blake2s(digest_size=16))


def another_tag(monkeypatch):
    monkeypatch.setattr(tagged, "TAG", "$type")


def another_key(change):
    key = ordering.DeliveryOrder.key
    return lambda monkeypatch: monkeypatch.setattr(ordering.DeliveryOrder, "key", lambda *args: change(*key(*args)))


def no_order_records(monkeypatch):
    monkeypatch.setattr(ordering, "ORDER", "Reorder")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tasks", another_digest),
        ("values", another_tag),
        ("ties", another_key(lambda ms, rank, turn: (ms, rank, -turn))),
        ("ties", another_key(lambda ms, rank, turn: (ms, -rank, turn))),
        ("ties", another_key(lambda ms, rank, turn: (ms, rank or 5, turn))),
        ("late", no_order_records),
    ],
    ids=[
        "id digest",
        "payload tag",
        "order of creation",
        "ours before the service's",
        "cancels first",
        "order records",
    ],
)
async def test_a_changed_format_is_noticed(name, change, monkeypatch):
    change(monkeypatch)

    async with loaded(FIRST, name) as stage:
        assert await stage.finish() != read(FIRST / "expected.json")[name]["outcome"]


@each_folder
def test_goldens_are_never_recorded_again(folder):
    with pytest.raises(SystemExit, match="never regenerated"):
        record(folder)
