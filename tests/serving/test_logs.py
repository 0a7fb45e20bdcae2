"""What functions print: FilterLogEvents and the terminal."""

import json
from contextlib import closing

import pytest

from durable_execution.local.serving import logs
from durable_execution.local.serving.database import open_database
from tests.serving.calls import call, refused, serving

GROUP = "/aws/lambda/Plain"
LINES = [
    json.dumps({"executionArn": "arn:f:$LATEST/x", "level": "INFO", "attempt": 1, "order": {"items": ["tea"]}}),
    json.dumps({"durableExecutionArn": "arn:f:$LATEST/x", "level": "ERROR", "attempt": 2, "final": True}),
    "[INFO]\t" + json.dumps({"executionArn": 'a || "b"', "level": "INFO"}),
    "plain ERROR in payment \x1b[2J",
    "last words",
]


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        call(server, "Plain", {"print": LINES, "exit": 1})
        yield server


def events(server, **options):
    pages = server.client("logs").get_paginator("filter_log_events").paginate(**{"logGroupName": GROUP, **options})
    return pages.build_full_result()["events"]


def found(server, **options):
    return [LINES.index(event["message"].removesuffix("\n")) for event in events(server, **options)]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        ("", [0, 1, 2, 3, 4]),
        ("ERROR", [1, 3]),
        ("ERROR payment", [3]),
        ("ERROR -payment", [1]),
        ("?words ?payment", [3, 4]),
        ('"ERROR in"', [3]),
        ('{ ($.durableExecutionArn = "arn:f:$LATEST/x") || ($.executionArn = "arn:f:$LATEST/x") }', [0, 1]),
        ("{ $.level = INFO && $.attempt = 1 }", [0]),
        ("{ $.attempt = 2 || $.level = INFO && $.attempt = 1 }", [0, 1]),
        ("{ ($.attempt = 2 || $.level = INFO) && $.attempt = 1 }", [0]),
        (r'{ $.executionArn = "a || \"b\"" }', [2]),
        ('{$.level!="INFO"}', [1]),
        ("{ $.attempt >= 1.5 }", [1]),
        ('{ $.order.items[0] = "t*a" }', [0]),
        ('{ $.level = "INF" }', []),
        ("{ $.final IS TRUE }", [1]),
        ("{ $.attempt NOT EXISTS }", [2]),
    ],
)
def test_a_pattern_selects_lines(server, pattern, lines):
    assert found(server, filterPattern=pattern) == lines


@pytest.mark.parametrize(
    "pattern",
    [
        "{",
        "{}",
        "{ $.a = }",
        "{ a = 1 }",
        "{ ($.a = 1 }",
        "{ $.a = 1 2 }",
        "{ $.a > x }",
        '"open',
        "[a, b]",
        "x" * 1025,
    ],
    ids=lambda pattern: pattern[:20],
)
def test_a_pattern_that_cannot_be_read_is_refused(server, pattern):
    with refused("InvalidParameterException", "(?i)pattern"):
        found(server, filterPattern=pattern)


def test_events_come_in_pages_either_way(server):
    assert len(server.client("logs").filter_log_events(logGroupName=GROUP, limit=2)["events"]) == 2
    assert found(server, limit=2) == [0, 1, 2, 3, 4]
    assert found(server, limit=2, startFromHead=False) == [4, 3, 2, 1, 0]
    with refused("InvalidParameterException", "nextToken"):
        found(server, nextToken="nonsense")


def test_times_and_streams_narrow_the_search(server):
    first, *_, last = events(server)

    assert len(found(server, startTime=first["timestamp"], endTime=last["timestamp"])) == len(LINES)
    assert found(server, startTime=last["timestamp"] + 1) == found(server, endTime=first["timestamp"] - 1) == []
    assert len(found(server, logStreamNames=[first["logStreamName"]])) == len(LINES)
    assert found(server, logStreamNamePrefix="other") == []


def test_each_function_has_its_own_group(server):
    assert found(server, logGroupName="/aws/lambda/Instant") == []
    with refused("ResourceNotFoundException"):
        found(server, logGroupName="/aws/lambda/Nobody")


def test_output_reaches_the_terminal_as_text(server):
    assert r"[Plain] plain ERROR in payment \x1b[2J" in server.output().splitlines()


def test_only_the_newest_lines_are_kept_and_a_token_outlives_the_others(monkeypatch):
    monkeypatch.setattr(logs, "KEPT_LINES", 3)
    with closing(open_database(None)) as db:
        kept = logs.Logs(db, {"Plain"})
        for line in "abc":
            kept.add("Plain", "request", line)
        token = kept.filter({"logGroupName": GROUP, "limit": 1})["nextToken"]
        for line in "de":
            kept.add("Plain", "request", line)

        for request in ({"logGroupName": GROUP}, {"logGroupName": GROUP, "nextToken": token}):
            assert [event["message"] for event in kept.filter(request)["events"]] == ["c\n", "d\n", "e\n"]
