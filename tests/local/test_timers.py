import pytest

from tests.local.driver import ERROR, T0, Driver, callback, refused, retry, step, update, wait


def closed():
    return refused(code="CallbackTimeoutException")


@pytest.mark.parametrize(("batch", "status"), [([wait()], "SUCCEEDED"), ([step("START"), retry()], "READY")])
def test_a_timer_wakes_the_execution_on_the_millisecond(run, batch, status):
    run.send(*batch)
    run.end()
    run.advance(4.9999)
    assert not run.runnable
    run.now = run.service.next_due()
    run.service.fire_due()
    assert (run.now, run.runnable, run.operation()["Status"]) == (T0 + 5, True, status)


@pytest.mark.parametrize("epoch", [0, T0, 2**31 + 5, 2**32 + 5])
def test_moving_the_clock_to_next_due_always_fires(run, epoch):
    run.service.stop(run.arn)
    run.now = epoch
    run.arn = run.service.start_execution("orders", None)
    run.begin()
    for number in range(1000):
        run.now += 0.001
        run.service.fire_due()
        request = {"CheckpointToken": run.token, "Updates": [wait(f"w{number}", 1)]}
        run.token = run.service.checkpoint(run.arn, request)["CheckpointToken"]
        run.now = run.service.next_due()
        run.service.fire_due()
        assert run.service.next_due(execution_timeouts=False) is None


def test_late_timers_fire_in_order_and_end_at_their_scheduled_times(run):
    run.send(wait("slow", 2), wait("quick", 1))
    run.advance(60)
    assert [(event["Id"], event["EventTimestamp"]) for event in run.history[-2:]] == [
        ("quick", T0 + 1),
        ("slow", T0 + 2),
    ]
    assert run.operation("quick")["EndTimestamp"] == T0 + 1


TIMERS = [(wait(), "SUCCEEDED"), (callback(timeout=5), "TIMED_OUT"), (callback(timeout=9, heartbeat=5), "TIMED_OUT")]


@pytest.mark.parametrize(("start", "status"), TIMERS)
def test_a_timer_that_is_noticed_late_ends_at_its_scheduled_time(run, start, status):
    run.send(start)
    run.advance(60)
    assert (run.operation()["Status"], run.operation()["EndTimestamp"]) == (status, T0 + 5)
    assert run.history[-1]["EventTimestamp"] == T0 + 5


def test_an_execution_timeout_that_is_noticed_late_ends_at_its_scheduled_time():
    run = Driver(timeout=10)
    run.advance(60)
    assert (run.status, run.description["EndTimestamp"]) == ("TIMED_OUT", T0 + 10)
    assert run.history[-1]["EventTimestamp"] == T0 + 10


@pytest.mark.parametrize(("start", "status"), TIMERS)
def test_a_lagging_timer_stays_started_until_it_is_reported(run, start, status):
    run.service.timer_lag = lambda: 0.25
    run.send(start)
    assert run.service.next_due() == T0 + 5.25
    run.advance(5.125)
    assert run.send() == []
    assert run.begin()["InitialExecutionState"]["Operations"][-1]["Status"] == "STARTED"
    run.end()
    assert (run.status, run.runnable) == ("RUNNING", False)
    run.advance(0.125)
    assert (run.runnable, run.operation()["Status"], run.operation()["EndTimestamp"]) == (True, status, T0 + 5)
    assert run.history[-1]["EventTimestamp"] == T0 + 5


def test_a_lagging_timer_is_reported_after_one_that_ends_later(run):
    run.service.timer_lag = iter([3, 0]).__next__
    run.send(wait("first", 1), wait("second", 2))
    run.advance(60)
    assert [(each["Id"], each["EndTimestamp"]) for each in run.send()] == [("second", T0 + 2), ("first", T0 + 1)]


@pytest.mark.parametrize(
    ("option", "error_type"), [("timeout", "Callback.Timeout"), ("heartbeat", "Callback.Heartbeat")]
)
def test_an_overdue_callback_takes_no_answer_while_its_timeout_lags(run, option, error_type):
    run.service.timer_lag = lambda: 1
    callback_id = run.open_callback(**{option: 5})
    run.advance(5)
    for call in (run.service.succeed_callback, run.service.fail_callback, run.service.heartbeat_callback):
        with closed():
            call(callback_id)
    assert run.operation()["Status"] == "STARTED"
    run.advance(1)
    assert run.operation()["CallbackDetails"]["Error"]["ErrorType"] == error_type


def test_a_lag_is_drawn_once_for_each_timeout_that_is_set(run):
    lags = [0.5, 0.25]
    run.service.timer_lag = lambda: lags.pop(0)
    run.send(step("START", "s"), retry("s", delay=60), callback("endless"))
    callback_id = run.open_callback(timeout=5, heartbeat=4)
    assert run.service.next_due() == T0 + 4.5
    for _ in range(2):
        run.advance(2)
        run.service.heartbeat_callback(callback_id)
        assert (run.service.next_due(), lags) == (T0 + 5.25, [])


def test_a_wait_can_be_cancelled_while_it_lags(run):
    run.service.timer_lag = lambda: 1
    run.send(wait())
    run.advance(5.5)
    run.send(update("WAIT", "CANCEL"))
    run.advance(1)
    assert run.operation()["Status"] == "CANCELLED"


def test_a_cancelled_wait_is_no_longer_due(run):
    run.send(wait())
    run.send(update("WAIT", "CANCEL"))
    assert run.service.next_due(execution_timeouts=False) is None
    assert run.service.next_due() == T0 + 31_622_400


def test_an_execution_times_out_before_its_later_timers():
    run = Driver(timeout=10)
    run.send(wait(seconds=11))
    run.end()
    assert (run.service.next_due(), run.service.next_due(execution_timeouts=False)) == (T0 + 10, T0 + 11)
    run.advance(20)
    assert (run.event_types[-1], run.operation()["Status"], run.runnable) == ("ExecutionTimedOut", "STARTED", False)


@pytest.mark.parametrize(
    ("method", "answer", "status", "details"),
    [
        ("succeed_callback", "yes", "SUCCEEDED", {"Result": "yes"}),
        ("succeed_callback", None, "SUCCEEDED", {}),
        ("fail_callback", ERROR, "FAILED", {"Error": ERROR}),
        ("fail_callback", None, "FAILED", {}),
    ],
)
def test_a_callback_is_answered_once(run, method, answer, status, details):
    callback_id = run.open_callback(timeout=5)
    run.end()
    getattr(run.service, method)(callback_id, answer)
    assert (run.runnable, run.operation()["Status"]) == (True, status)
    assert run.operation()["CallbackDetails"] == {"CallbackId": callback_id, **details}
    assert run.service.next_due(execution_timeouts=False) is None
    for call in (run.service.succeed_callback, run.service.fail_callback, run.service.heartbeat_callback):
        with closed():
            call(callback_id)


@pytest.mark.parametrize(("beats", "end", "error_type"), [(1, 7, "Callback.Heartbeat"), (3, 10, "Callback.Timeout")])
def test_heartbeats_put_off_only_the_heartbeat_timeout(run, beats, end, error_type):
    callback_id = run.open_callback(timeout=10, heartbeat=4)
    run.end()
    for _ in range(beats):
        run.advance(3)
        run.service.heartbeat_callback(callback_id)
    assert (run.runnable, run.service.next_due()) == (False, T0 + end)
    run.now = T0 + end
    with closed():
        run.service.succeed_callback(callback_id)
    assert run.runnable
    assert run.operation()["CallbackDetails"]["Error"]["ErrorType"] == error_type


def test_a_callback_must_exist_in_an_open_execution(run):
    callback_id = run.open_callback()
    with refused("Invalid callback id"):
        run.service.succeed_callback("AAAA")
    with closed():
        run.service.succeed_callback("A" * 43 + "=")
    run.service.stop(run.arn)
    with closed():
        run.service.succeed_callback(callback_id)
