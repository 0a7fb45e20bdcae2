"""The durable execution calls, through boto3."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.local.driver import ERROR, callback, ids, invoke, step, update
from tests.serving.calls import INVALID, VALIDATION, Held, Puppet, call, describe, ended, history, refused, serving
from tests.serving.harness import eventually

CONFLICT = "ResourceConflictException"
NOT_FOUND = "ResourceNotFoundException"


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


@pytest.fixture
def client(server):
    return server.client()


@pytest.fixture
def run(server, tmp_path):
    puppet = Puppet(server, tmp_path)
    puppet.invoked()
    yield puppet
    puppet.reply({"Status": "SUCCEEDED"})  # frees the worker


def steps(count):
    return [step("START", f"s{n}") for n in range(count)]


def open_callback(run, *args, **options):
    return {"CallbackId": run.checkpoint(callback(*args, **options))[-1]["CallbackDetails"]["CallbackId"]}


def test_a_checkpoint_holds_up_to_250_updates(run):
    with refused(INVALID, "limit of 250"):
        run.checkpoint(*steps(251))
    assert len(run.checkpoint(*steps(250))) == 250


def test_a_used_token_serves_only_to_repeat_its_checkpoint(run):
    used = run.token
    first = run.checkpoint(step("START"), ClientToken="once")
    run.token = used
    assert run.checkpoint(step("START"), ClientToken="once") == first
    run.token = used
    with refused(INVALID, "Invalid checkpoint token"):
        run.checkpoint()


def test_a_result_that_escapes_triple_still_fits_a_checkpoint(server, tmp_path):
    puppet, result = Puppet(server, tmp_path), "é" * (512 * 1024)
    puppet.invoked()
    puppet.checkpoint(update("EXECUTION", "SUCCEED", Payload=result))
    assert puppet.finish("")["Result"] == result


def test_state_comes_in_pages(run, client):
    run.checkpoint(*steps(120))
    pages = client.get_paginator("get_durable_execution_state").paginate(**run.which, CheckpointToken=run.token)
    first, second = (page["Operations"] for page in pages)

    assert len(first) == 100
    assert ids(first + second)[1:] == ids(steps(120))


@pytest.mark.parametrize("reverse", [False, True])
def test_history_comes_in_pages(server, run, client, reverse):
    run.checkpoint(*steps(120))
    events = history(server, run.arn, ReverseOrder=reverse, PaginationConfig={"PageSize": 7})

    assert [event["EventId"] for event in events] == sorted(range(1, 122), reverse=reverse)
    assert len(client.get_durable_execution_history(**run.which)["Events"]) == 100


@pytest.mark.parametrize("options", [{"Marker": "nonsense"}, {"Marker": "event-99"}, {"MaxItems": 1001}])
def test_a_bad_page_is_refused(run, client, options):
    code = INVALID if "Marker" in options else VALIDATION
    with refused(code):
        client.get_durable_execution_history(**run.which, **options)
    with refused(code):
        client.list_durable_executions_by_function(FunctionName="Puppet", **options)
    with refused(code):
        client.get_durable_execution_state(**run.which, CheckpointToken=run.token, **options)


def test_data_can_be_left_out(server, client):
    arn = call(server, "Instant:live", "secret")["DurableExecutionArn"]
    bare = client.get_durable_execution(DurableExecutionArn=arn, IncludeExecutionData=False)

    assert describe(server, arn)["InputPayload"] == '"secret"'
    assert bare["DurableConfig"] == {"ExecutionTimeout": 900, "RetentionPeriodInDays": 3}
    assert not bare["ExecutionDataIncluded"] and "secret" not in str(bare)
    assert str(history(server, arn)).count("secret") == 2
    assert "secret" not in str(history(server, arn, IncludeExecutionData=False))
    assert "secret" not in str(client.get_durable_execution_history(DurableExecutionArn=arn))


def test_a_malformed_arn_is_a_validation_error(client):
    with refused(VALIDATION, "DurableExecutionArn"):
        client.get_durable_execution(DurableExecutionArn="order-7")


def test_a_bulk_stop_is_a_job_that_can_be_followed(server, run, client):
    function = {"FunctionName": "Puppet"}
    with refused(INVALID, "alias"):
        client.stop_durable_executions_by_function(FunctionName="Listed:live", ExecutionStatuses=["RUNNING"])
    started = client.stop_durable_executions_by_function(**function, ExecutionStatuses=["RUNNING"], StopReason="why")
    job = {**function, "JobId": started["JobId"]}
    eventually(lambda: client.get_durable_execution_job(**job)["JobStatus"] == "COMPLETED")

    assert (started["JobStatus"], describe(server, run.arn)["Status"]) == ("IN_PROGRESS", "STOPPED")
    listed = client.list_durable_execution_jobs(**function, JobStatuses=["COMPLETED"], DryRun=False)
    assert [each["JobId"] for each in listed["Jobs"]] == [job["JobId"]]
    with refused(CONFLICT):
        client.cancel_durable_execution_job(**job)


def test_listing_filters_and_pages(server, client):
    def listed(**options):
        pages = client.get_paginator("list_durable_executions_by_function")
        found = pages.paginate(FunctionName="Listed", PaginationConfig={"PageSize": 2}, **options).build_full_result()
        return "".join(execution["DurableExecutionName"] for execution in found["DurableExecutions"])

    for name, qualifier, payload in [("a", "live", 1), ("b", "$LATEST", "fail"), ("c", "$LATEST", 1)]:
        arn = call(server, f"Listed:{qualifier}", payload, DurableExecutionName=name)["DurableExecutionArn"]
    last, minute = describe(server, arn)["StartTimestamp"], timedelta(minutes=1)

    assert (listed(), listed(ReverseOrder=True)) == ("cba", "abc")
    assert (listed(Qualifier="1"), listed(Qualifier="$LATEST")) == ("a", "cb")
    assert (listed(Statuses=["FAILED"]), listed(DurableExecutionName="c")) == ("b", "c")
    assert (listed(StartedAfter=last - minute), listed(StartedAfter=last + minute)) == ("cba", "")
    assert (listed(StartedBefore=last - minute), listed(StartedBefore=last + minute)) == ("", "cba")
    with refused(INVALID, "one status"):
        listed(Statuses=["FAILED", "RUNNING"])
    with refused(INVALID, "alias"):
        listed(Qualifier="live")
    with refused(INVALID, "with a Qualifier"):
        listed(Qualifier="1", DurableExecutionName="a")
    with refused(VALIDATION, "Statuses"):
        listed(Statuses=["DONE"])
    with refused(NOT_FOUND):
        listed(Qualifier="staging")


def test_a_callback_wakes_the_execution_once(run, client):
    # Among this many ids some hold a slash or a plus, which travel percent-encoded.
    started = run.checkpoint(*[callback(f"c{n}", heartbeat=600) for n in range(30)])
    callbacks = [{"CallbackId": operation["CallbackDetails"]["CallbackId"]} for operation in started]
    run.suspend()
    for each in callbacks:
        client.send_durable_execution_callback_heartbeat(**each)
    client.send_durable_execution_callback_success(**callbacks[0], Result="é".encode())

    assert run.invoked()["c0"]["CallbackDetails"]["Result"] == "é"
    client.send_durable_execution_callback_failure(**callbacks[1], Error=ERROR)
    assert run.checkpoint()[0]["CallbackDetails"]["Error"] == ERROR
    with refused("CallbackTimeoutException"):
        client.send_durable_execution_callback_success(**callbacks[0])
    with refused(INVALID, "callback id"):
        client.send_durable_execution_callback_success(CallbackId="bm8=")


def test_a_refused_answer_leaves_the_callback_open(run, client):
    which = open_callback(run)
    with refused(INVALID, "262144"):
        client.send_durable_execution_callback_success(**which, Result=b"x" * (256 * 1024 + 1))
    with refused(INVALID, "UTF-8"):
        client.send_durable_execution_callback_success(**which, Result=b"\xff")
    client.send_durable_execution_callback_success(**which)
    assert run.checkpoint()[0]["Status"] == "SUCCEEDED"


def test_a_stop_ends_a_waiting_call_and_the_invocations_checkpoints(server, run, client):
    name = describe(server, run.arn)["DurableExecutionName"]
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(call, server, "Puppet:$LATEST", run.folder, DurableExecutionName=name)
        stopped = client.stop_durable_execution(**run.which, Error=ERROR)

    assert waiting.result()["Payload"]["errorMessage"] == ERROR["ErrorMessage"]
    assert stopped["StopTimestamp"] == describe(server, run.arn)["EndTimestamp"]
    with refused(INVALID, "Invalid checkpoint token"):
        run.checkpoint()


def test_a_pause_withholds_the_token_until_the_resume(server, run, client):
    for _ in range(2):
        client.pause_durable_execution(**run.which, Reason="audit", ClientToken="once")
    with refused(CONFLICT):
        client.pause_durable_execution(**run.which)
    with refused(INVALID, "other parameters"):
        client.pause_durable_execution(**run.which, ClientToken="once")
    run.checkpoint(step("START"))
    assert run.token is None
    run.suspend()
    assert describe(server, run.arn)["PauseDetails"]["Reason"] == "audit"

    client.resume_durable_execution(**run.which)
    assert run.invoked()["a"]["Status"] == "STARTED"


def test_deleting_frees_the_name_and_forgets_the_callbacks(server, run, client, tmp_path):
    which, name = open_callback(run), describe(server, run.arn)["DurableExecutionName"]
    with refused(CONFLICT):
        client.delete_durable_execution(**run.which)
    client.stop_durable_execution(**run.which)
    client.delete_durable_execution(**run.which)

    for gone in ("get_durable_execution", "get_durable_execution_history", "delete_durable_execution"):
        with refused(NOT_FOUND):
            getattr(client, gone)(**run.which)
    with refused("CallbackTimeoutException"):
        client.send_durable_execution_callback_heartbeat(**which)
    again = Puppet(server, tmp_path, DurableExecutionName=name)
    again.invoked()
    assert again.finish()["DurableExecutionArn"] != run.arn


def test_a_child_outlives_its_deleted_parent(server, run, client, tmp_path):
    child = Held(tmp_path)
    run.checkpoint(invoke(function="Puppet:$LATEST", Payload=f'"{child.folder}"'))
    arn = child.arrival()["event"]["DurableExecutionArn"]
    client.stop_durable_execution(**run.which)
    client.delete_durable_execution(**run.which)
    child.reply({"Status": "SUCCEEDED"})

    assert ended(server, arn)["Status"] == "SUCCEEDED"


def test_a_callback_times_out_in_real_time(run):
    run.checkpoint(callback(timeout=1))
    run.reply({"Status": "PENDING"})
    assert run.invoked()["a"]["Status"] == "TIMED_OUT"
