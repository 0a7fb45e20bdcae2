"""What Lambda does and `serve` does not: reads that lag, weighted aliases, jobs that fail."""

from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from durable_execution.client import BulkStopError

from .stubs import ARN, START, summary
from .test_pacing import GET, HISTORY, LIST, STARTED, callback

JOB = {"JobId": "j", "JobType": "StopDurableExecutionsByFunction", "StartTimestamp": START}


def listed(*seconds, status="RUNNING", **members):
    summaries = [
        summary(status, StartTimestamp=START + timedelta(seconds=each), DurableExecutionArn=f"{ARN}{each}")
        for each in seconds
    ]
    return {"DurableExecutions": summaries, **members}


def test_an_execution_that_was_just_started_is_waited_for(service):
    service.replies("invoke", {"DurableExecutionArn": ARN})
    service.replies(GET, *[404] * 15, *[summary("SUCCEEDED", Result="7")] * 2)

    assert service.client.wait(service.client.start("orders")) == 7


def test_one_that_another_process_started_is_waited_for_too(service):
    service.replies(HISTORY, 404, 404, {"Events": [STARTED, callback(2)]})
    service.replies(HISTORY, 404, {"Events": [STARTED, callback(2, "CancelRequest")]})
    service.replies("send_durable_execution_callback_success", {})

    assert len(service.client.callbacks(ARN)) == 1
    assert service.client.cancel(ARN) is True


def test_a_wrong_arn_is_reported_soon(service):
    service.replies(GET, *[404] * 11)

    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        service.client.wait(ARN)

    assert service.now == pytest.approx(2)


def test_a_stale_read_after_the_end_is_not_taken_for_a_failure(service):
    service.replies(GET, summary("SUCCEEDED"), summary(), *[summary("SUCCEEDED", Result="7")] * 2)

    assert service.client.wait(ARN) == 7


def test_an_input_is_compared_as_json(service):
    for stored in ('{ "b": 2.5, "a": 1 }', '{"a":true,"b":2.5}'):
        service.replies("invoke", {"DurableExecutionArn": ARN})
        service.replies(GET, 404, summary(InputPayload=stored))

    assert service.client.start("orders", {"a": 1, "b": 2.5}, name="order-1") == ARN
    with pytest.raises(service.boto.exceptions.DurableExecutionAlreadyStartedException, match="another input"):
        service.client.start("orders", {"a": 1, "b": 2.5}, name="order-1")


def test_a_start_that_cannot_be_checked_stands_with_a_warning(service, caplog):
    service.replies("invoke", {"DurableExecutionArn": ARN})
    service.replies(GET, 403)

    assert service.client.start("orders", name="order-1") == ARN
    assert "lambda:GetDurableExecution" in caplog.text


def test_statuses_are_listed_apart_and_merged_lazily(service):
    service.replies(LIST, listed(9, 5, NextMarker="more"), listed(7, 5, 1, status="PAUSED"))

    listing = service.client.list("orders", status=["RUNNING", "PAUSED"])

    assert [next(listing).started_at.second for _ in range(3)] == [9, 7, 5]
    service.replies(LIST, listed(3))
    assert service.sent("Statuses") == [["RUNNING"], ["PAUSED"]]
    assert [info.started_at.second for info in listing] == [3, 1]


def test_a_weighted_alias_lists_both_its_versions(service):
    service.replies("get_alias", {"FunctionVersion": "4", "RoutingConfig": {"AdditionalVersionWeights": {"5": 0.1}}})
    for version in "45":
        service.replies(LIST, {"DurableExecutions": [summary(DurableExecutionArn=ARN.replace("$LATEST", version))]})

    assert len(list(service.client.list("orders:live"))) == 2
    assert service.sent("Qualifier") == [None, "4", "5"]


def test_a_bulk_stop_that_does_not_complete_says_how_far_it_got(service):
    progress = {**JOB, "StopDurableExecutionsByFunctionDetails": {"StoppedExecutionCount": 3}}
    for last in ({"JobStatus": "FAILED", "FailureReason": "Denied."}, {"JobStatus": "IN_PROGRESS"}):
        service.replies("stop_durable_executions_by_function", {**JOB, "JobStatus": "IN_PROGRESS"})
        service.replies("get_durable_execution_job", 404, {**progress, **last})

    with pytest.raises(BulkStopError, match=r"FAILED after stopping 3 executions\. Denied"):
        service.client.stop_all("orders")
    with pytest.raises(TimeoutError, match="goes on"):
        service.client.stop_all("orders", timeout=0)


@pytest.mark.parametrize(
    ("function", "options", "fix"),
    [
        ("orders:live", {}, "Name a version"),
        ("orders", {"status": []}, "RUNNING, PAUSED or both"),
        ("orders", {"status": "FAILED"}, "RUNNING, PAUSED or both"),
        ("orders", {"timeout": -1}, "timeout="),
        ("orders", {"reason": "x" * 1025}, "1,024"),
    ],
)
def test_a_bad_bulk_stop_makes_no_call(service, function, options, fix):
    with pytest.raises(ValueError, match=fix):
        service.client.stop_all(function, **options)

    assert service.calls == []


def test_a_boto3_without_the_call_is_told_to_upgrade(service, monkeypatch):
    monkeypatch.delattr(type(service.boto), "pause_durable_execution")

    with pytest.raises(RuntimeError, match="pip install --upgrade boto3"):
        service.client.pause(ARN)
