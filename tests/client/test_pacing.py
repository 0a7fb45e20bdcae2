"""How often the client calls, and how much it asks for."""

from itertools import pairwise

import pytest
from botocore.exceptions import ClientError

from durable_execution.client import DurableClient

from .stubs import ARN, event, summary

GET, HISTORY, LIST = "get_durable_execution", "get_durable_execution_history", "list_durable_executions_by_function"
STARTED = event(1, "ExecutionStarted")


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def steps(first, last):
    return [event(number, "StepStarted", Id=str(number)) for number in range(first, last + 1)]


def callback(number, subtype="Callback"):
    return event(number, "CallbackStarted", Id="c", SubType=subtype, CallbackStartedDetails={"CallbackId": "Y2I="})


@pytest.mark.parametrize(
    ("method", "reply", "call", "limit"),
    [
        (GET, summary(), lambda client: client.describe(ARN), 30),
        (HISTORY, {"Events": [STARTED]}, lambda client: client.history(ARN), 15),
        (LIST, {"DurableExecutions": []}, lambda client: list(client.list("orders")), 15),
    ],
    ids=["get", "history", "list"],
)
def test_all_clients_together_stay_under_the_rate_limit(service, method, reply, call, limit):
    service.replies(method, *[reply] * 40)

    for _ in range(40):
        call(DurableClient(service.boto))

    assert all(1 / limit < gap < 2 / limit for gap in gaps(service.times))


def test_a_throttled_call_is_tried_again_ever_later(service):
    service.replies(GET, *[429] * 5, summary())

    assert service.client.describe(ARN).status == "RUNNING"

    first, _, third, _, fifth = gaps(service.times)
    assert 0.1 < first < third < fifth


def test_endless_throttling_is_reported(service):
    service.replies(GET, *[429] * 8)

    with pytest.raises(ClientError, match="TooManyRequestsException"):
        service.client.describe(ARN)


def test_a_throttled_start_is_repeated_under_the_same_name(service):
    service.replies("invoke", 429, {"DurableExecutionArn": ARN})

    assert service.client.start("orders") == ARN

    first, second = service.sent("DurableExecutionName")
    assert first == second is not None


def test_waiting_polls_without_data_and_slows_down(service):
    service.replies(GET, *[summary()] * 30, summary("SUCCEEDED"), summary("SUCCEEDED", Result="[1]"))

    assert service.client.wait(ARN) == [1]

    assert service.sent("IncludeExecutionData") == [False] * 31 + [None]
    assert (gaps(service.times)[0], gaps(service.times)[29]) == pytest.approx((0.05, 5))


def test_waiting_outlasts_an_outage(service):
    service.replies(GET, summary(), *[503] * 10, summary("SUCCEEDED"), 500, *[summary("SUCCEEDED", Result="7")] * 2)

    assert service.client.wait(ARN) == 7


@pytest.mark.parametrize("replies", [[500], [summary(), 403], [summary(), *[500] * 27]], ids=["first", "403", "long"])
def test_waiting_reports_a_fault_that_will_not_pass(service, replies):
    service.replies(GET, *replies)

    with pytest.raises(ClientError):
        service.client.wait(ARN)


def test_waiting_looks_a_last_time_when_the_time_is_up(service):
    service.replies(GET, *[summary("PAUSED")] * 9)

    with pytest.raises(TimeoutError, match="still PAUSED"):
        service.client.wait(ARN, timeout=1)

    assert service.times[-1] == pytest.approx(1)


def test_a_listing_fetches_a_page_only_when_it_is_needed(service):
    pages = [{"DurableExecutions": [summary()], "NextMarker": "a"}, {"DurableExecutions": [], "NextMarker": "b"}]
    service.replies(LIST, pages[0], 429, pages[1], {"DurableExecutions": [summary("FAILED")]})

    listing = service.client.list("orders")

    assert (next(listing).status, len(service.calls)) == ("RUNNING", 1)
    assert [info.status for info in listing] == ["FAILED"]
    assert service.sent("Marker") == [None, "a", "a", "b"]


def test_waiting_for_a_callback_reads_only_new_events(service):
    known = [STARTED, *steps(2, 500)]
    news = {"Events": [callback(502), *steps(453, 501)[::-1]], "NextMarker": "older"}
    service.replies(HISTORY, {"Events": known}, news)

    assert [found.id for found in service.client.callbacks(ARN, timeout=10)] == ["Y2I="]
    assert service.sent("ReverseOrder") == [None, True]


def test_a_reader_that_is_far_behind_starts_again_with_full_pages(service):
    whole = [STARTED, *steps(2, 899), callback(900)]
    service.replies(HISTORY, {"Events": whole[:1]}, {"Events": whole[:-51:-1], "NextMarker": "m"}, {"Events": whole})

    assert len(service.client.callbacks(ARN, timeout=10)) == 1
    assert service.sent("MaxItems") == [1000, 50, 1000]


def test_an_early_cancel_waits_for_the_request_and_reads_no_further(service):
    service.replies(HISTORY, {"Events": [STARTED]})
    service.replies(GET, summary())
    service.replies(HISTORY, {"Events": [STARTED, callback(2, "CancelRequest")], "NextMarker": "more"})
    service.replies("send_durable_execution_callback_success", {})

    assert service.client.cancel(ARN, "too dear") is True
    assert service.calls[-1][1] == {"CallbackId": "Y2I=", "Result": b"too dear"}


def test_a_cancel_that_finds_no_checkpoint_in_time_says_so(service):
    service.replies(HISTORY, {"Events": [STARTED]})
    service.replies(GET, summary())

    with pytest.raises(TimeoutError, match="was not cancelled"):
        service.client.cancel(ARN, timeout=0)
