"""The reader behind `replay` and `show`."""

import json
from datetime import UTC, datetime

import pytest

from durable_execution.client.history import HISTORY_BYTES, HistoryError, read_history

STARTED = {"EventType": "ExecutionStarted", "EventId": 1, "EventTimestamp": 1_700_000_000.25}
STEP = {"EventType": "StepStarted", "EventId": 2, "EventTimestamp": 1_700_000_001.0, "Id": "1", "Name": "Zürich"}


@pytest.mark.parametrize(
    "moment",
    [
        1_700_000_000.25,
        "2023-11-14T22:13:20.250Z",
        "2023-11-14T14:13:20.250000-08:00",
        "2023-11-14 22:13:20.250000+00:00",
        datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC),
    ],
)
def test_every_style_of_timestamp_gives_epoch_seconds(moment):
    assert read_history([{**STARTED, "EventTimestamp": moment}]) == [STARTED]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_in_either_order_and_as_any_shell_saves_it(tmp_path, encoding):
    path = tmp_path / "history.json"
    path.write_text(json.dumps({"Events": [STEP, STARTED], "NextMarker": None}, ensure_ascii=False), encoding=encoding)

    assert read_history(path) == [STARTED, STEP]


def test_new_events_and_fields_are_kept_and_nulls_are_not():
    novel = {**STEP, "EventType": "SomethingNew", "Extra": [1]}

    assert read_history([STARTED, {**novel, "ParentId": None}]) == [STARTED, novel]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "a list of events"),
        ({"Status": "RUNNING"}, "a list of events"),
        ({"Events": [STARTED], "NextMarker": "2"}, "one page"),
        ({"Events": [STARTED], "NextToken": "2"}, "one page"),
        ([STARTED, {**STEP, "EventId": 3}], "Event 2 is missing"),
        ([STARTED, STEP, STEP], "Event 2 repeats"),
        ([{**STEP, "EventId": 1}], "not ExecutionStarted"),
        ([{**STARTED, "Id": "1"}, STEP], "the execution's own Id"),
        ([STARTED, 7], "Entry 2 is not a history event"),
        ([STARTED, {**STEP, "Id": None}], "no Id"),
        ([STARTED, {**STEP, "Id": ""}], "no Id"),
        ([STARTED, {**STEP, "Name": 7}], "its Name has the wrong form"),
        ([{**STARTED, "EventId": "1"}], "no valid EventId"),
        ([{**STARTED, "EventTimestamp": 1_700_000_000_250}], "neither epoch seconds nor"),
        ([{**STARTED, "EventTimestamp": "14/11/2023"}], "neither epoch seconds nor"),
        ([{**STARTED, "EventTimestamp": float("nan")}], "neither epoch seconds nor"),
        ([{**STARTED, "ExecutionStartedDetails": {"Input": {"Payload": {}}}}], "Payload of its Input"),
    ],
)
def test_what_is_not_one_whole_history_is_refused_with_the_cause(document, cause):
    with pytest.raises(HistoryError, match=cause):
        read_history(document)


def test_a_file_cut_at_any_byte_is_refused(tmp_path):
    path, whole = tmp_path / "history.json", json.dumps([STARTED, STEP], ensure_ascii=False).encode()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(HistoryError, match=r"history\.json: .*cut short"):
            read_history(path)


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(HISTORY_BYTES + 1)

    with pytest.raises(HistoryError, match="larger than 256 MB"):
        read_history(file.name)
