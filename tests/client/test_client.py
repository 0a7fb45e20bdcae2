"""DurableClient against `serve`."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta

import pytest
from botocore.exceptions import ClientError

from durable_execution import SerializationError
from durable_execution.client import ExecutionFailedError, NotCancellableError, pacing
from durable_execution.testing import replay

from . import workflows
from .stubs import ARN
from .workflows import Order, Receipt


def failure(client, arn):
    with pytest.raises(ExecutionFailedError) as caught:
        client.wait(arn, timeout=30)
    return caught.value


def test_a_model_goes_in_and_the_declared_type_comes_out(client):
    arn = client.start("checkout:live", Order(sku="mug", count=2), name="typed")

    assert client.wait(arn, result_type=Receipt, timeout=30) == Receipt(sku="mug", cents=500, due=date(2030, 1, 2))
    assert client.wait(arn) == {"sku": "mug", "cents": 500, "due": "2030-01-02"}
    with pytest.raises(SerializationError, match="as Order"):
        client.wait(arn, result_type=Order)

    info = client.describe(arn)
    assert (info.name, info.status, json.loads(info.input)) == ("typed", "SUCCEEDED", {"sku": "mug", "count": 2})
    assert info.started_at <= info.ended_at
    assert [(operation.name, operation.result) for operation in client.operations(arn)] == [("price", 500)]


def test_a_name_starts_one_execution(client):
    arn = client.start("echo", 1, name="once")

    assert client.start("echo", 1, name="once") == arn
    assert client.start("echo", 1) != client.start("echo", 1)
    with pytest.raises(ClientError, match="DurableExecutionAlreadyStartedException"):
        client.start("echo", 2, name="once")
    assert client.start("echo", 2, name="once", check_input=False) == arn


def test_a_function_that_is_not_durable_is_reported(client):
    with pytest.raises(ClientError, match="not durable"):
        client.start("plain")


def test_an_unknown_execution_is_the_services_error(client, monkeypatch):
    monkeypatch.setattr(pacing, "_UNKNOWN_SECONDS", 0.1)
    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        client.wait(ARN)


def test_a_failure_carries_the_workflows_error(client):
    error = failure(client, client.start("checkout", {"sku": "mug", "count": -1}, name="refund"))

    assert str(error).startswith("The execution refund failed: ValueError: No refunds")
    assert isinstance(error.execution.error.exception, ValueError)
    assert not error.execution.cancelled
    assert pickle.loads(pickle.dumps(error)).execution == error.execution


def test_an_error_never_makes_the_client_import_its_class(client):
    stored = failure(client, client.start("checkout", {"sku": "mug", "count": -1})).execution.error
    assert "builtins:ValueError" in stored.data
    forged = type(stored)(stored.type, stored.message, stored.data.replace("builtins:ValueError", "tabnanny:NannyNag"))

    assert isinstance(forged.exception, Exception)
    assert "tabnanny" not in sys.modules


def test_a_stopped_and_a_timed_out_execution_say_so(client):
    late = client.start("impatient", ["boss"], name="late")
    arn = client.start("approval", ["boss"], name="halted")
    with pytest.raises(TimeoutError, match="still RUNNING"):
        client.wait(arn, timeout=0)

    client.stop(arn, "Not needed")
    client.stop(arn, "Again")

    assert str(failure(client, arn)) == "The execution halted was stopped: Not needed"
    assert str(failure(client, late)).startswith("The execution late timed out")
    assert client.callbacks(late, timeout=None) == []


def test_callbacks_are_found_by_name_and_answered(client):
    arn = client.start("approval", ["légal", "boss", "audit"])
    [legal], [boss], [audit] = (client.callbacks(arn, name, timeout=30) for name in ("légal", "boss", "audit"))

    client.heartbeat_callback(legal.id)
    client.succeed_callback(legal.id, Order(sku="é", count=1))
    client.fail_callback(boss.id, "Too dear")

    assert client.callbacks(arn) == [audit]
    with pytest.raises(ClientError, match="CallbackTimeoutException"):
        client.succeed_callback(legal.id, "again")
    client.succeed_callback(audit.id, "fine")
    order, rejection, answer = client.wait(arn, timeout=30)
    assert (json.loads(order), answer) == ({"sku": "é", "count": 1}, "fine")
    assert "Too dear" in rejection


def test_a_cancel_is_harmless_early_twice_and_late(client):
    arn = client.start("booking", "14C", name="trip")

    assert [client.cancel(arn, "Changed my mind"), client.cancel(arn, "Again")] == [True, False]

    error = failure(client, arn)
    assert (str(error), error.execution.cancelled) == ("The execution trip was cancelled: Changed my mind", True)
    assert client.cancel(arn) is False


def test_the_cancel_request_is_not_offered_as_a_callback(client):
    arn = client.start("booking", "14C")

    def started():
        return any(operation.subtype == "CancelRequest" for operation in client.operations(arn))

    assert any(started() for _ in range(300))
    assert client.callbacks(arn) == []


def test_a_handler_that_is_not_cancellable_is_left_running(client):
    arn = client.start("approval", ["boss"])

    with pytest.raises(NotCancellableError, match="cancellable=True"):
        client.cancel(arn)

    assert client.describe(arn).status == "RUNNING"
    client.stop(arn)
    assert client.cancel(arn) is False


def test_a_listing_is_filtered_and_ordered(client):
    infos = []
    for name in "abc":
        arn = client.start("listed", name=name)
        client.wait(arn, timeout=30)
        infos.append(client.describe(arn))
    tick = timedelta(milliseconds=1)

    def names(**filters):
        return "".join(info.name for info in client.list("listed", **filters))

    assert (names(), names(oldest_first=True), names(name="b")) == ("cba", "abc", "b")
    assert (names(status="RUNNING"), names(status=["RUNNING", "SUCCEEDED"])) == ("", "cba")
    assert names(started_after=infos[0].started_at + tick, started_before=infos[2].started_at - tick) == "b"


def test_a_listing_takes_filters_that_the_service_refuses(client):
    for name, function, count in [("x", "live", 1), ("y", "$LATEST", -1), ("z", "live", -1), ("w", "live", 1)]:
        arn = client.start(f"checkout:{function}", {"sku": "mug", "count": count}, name=f"list-{name}")
        with suppress(ExecutionFailedError):
            client.wait(arn, timeout=30)

    def names(function, **filters):
        return "".join(info.name[-1] for info in client.list(function, **filters) if info.name.startswith("list-"))

    assert names("checkout", status=["FAILED", "SUCCEEDED"]) == "wzyx"
    assert names("checkout:live", status=["FAILED", "SUCCEEDED"], oldest_first=True) == "xzw"
    assert names("checkout", status=["RUNNING", "FAILED"]) == "zy"
    assert (names("checkout:live", name="list-x"), names("checkout:$LATEST", name="list-x")) == ("x", "")


async def test_a_history_of_several_pages_is_whole_and_replays(client, tmp_path):
    arn = client.start("counting", 260)
    for name in ("first", "second"):
        [callback] = client.callbacks(arn, name, timeout=30)
        client.succeed_callback(callback.id)
    client.wait(arn, timeout=30)

    events = client.history(arn)
    (tmp_path / "saved.json").write_text(json.dumps(events))

    assert len(events) > 1000
    assert [event["EventId"] for event in events] == list(range(1, len(events) + 1))
    assert await replay(workflows.counting, tmp_path / "saved.json")


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda number: client.wait(client.start("echo", number), timeout=30), range(8))

    assert list(results) == list(range(8))


def test_names_keep_their_order_and_the_newest_callback_of_each_is_first(client):
    arn = client.start("asking_again")
    client.callbacks(arn, "legal", timeout=30)
    newest, oldest, legal = client.callbacks(arn)

    assert (newest.name, oldest.name, legal.name) == ("boss", "boss", "legal")
    assert client.callbacks(arn, "boss") == [newest, oldest]
    client.succeed_callback(newest.id, "yes")
    assert client.wait(arn, timeout=30) == "yes"
