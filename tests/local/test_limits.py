import json

import pytest

from tests.local.driver import Driver, callback, context, invoke, outside_model, refused, retry, step, update, wait

KB, MB, YEAR = 1024, 1024 * 1024, 31_622_400


def error_of(size):
    return {"ErrorMessage": "x" * (size - len('{"ErrorMessage":""}'))}


def utf8(size):
    return "é" * (size // 2) + "x" * (size % 2)


# The last good value, the first bad one, and a batch that holds it.
EDGES = {
    "id": (64, 65, lambda n: [step("START", "x" * n)]),
    "short id": (1, 0, lambda n: [step("START", "x" * n)]),
    "id characters": ("aZ0_-", "a.b", lambda text: [step("START", text)]),
    "id newline": ("a", "a\n", lambda text: [step("START", text)]),
    "parent id": (64, 65, lambda n: [context("START", "x" * 64), step("START", ParentId="x" * n)]),
    "name": (256, 257, lambda n: [step("START", Name="x" * n)]),
    "short name": (1, 0, lambda n: [step("START", Name="x" * n)]),
    "highest name character": ("~", "\x7f", lambda text: [step("START", Name=text)]),
    "lowest name character": (" ", "\x1f", lambda text: [step("START", Name=text)]),
    "subtype": (32, 33, lambda n: [step("START", SubType="x" * n)]),
    "subtype characters": ("a-b", "a b", lambda text: [step("START", SubType=text)]),
    "step result": (256 * KB, 256 * KB + 1, lambda n: [step("START"), step("SUCCEED", Payload=utf8(n))]),
    "context result": (256 * KB, 256 * KB + 1, lambda n: [context("START"), context("SUCCEED", Payload=utf8(n))]),
    "invoke input": (MB, MB + 1, lambda n: [invoke(Payload=utf8(n))]),
    "execution result": (6 * MB, 6 * MB + 1, lambda n: [update("EXECUTION", "SUCCEED", Payload=utf8(n))]),
    "error": (32 * KB, 32 * KB + 1, lambda n: [step("START"), step("FAIL", Error=error_of(n))]),
    "long wait": (YEAR, YEAR + 1, lambda n: [wait(seconds=n)]),
    "short wait": (1, 0, lambda n: [wait(seconds=n)]),
    "fractional wait": (2, 1.5, lambda n: [wait(seconds=n)]),
    "boolean wait": (1, True, lambda n: [wait(seconds=n)]),
    "long delay": (YEAR, YEAR + 1, lambda n: [step("START"), retry(delay=n)]),
    "short delay": (1, 0, lambda n: [step("START"), retry(delay=n)]),
    "long timeout": (99_999_999, 100_000_000, lambda n: [callback(timeout=n)]),
    "short timeout": (0, -1, lambda n: [callback(timeout=n)]),
    "long heartbeat": (99_999_999, 100_000_000, lambda n: [callback(heartbeat=n)]),
    "function name": (256, 257, lambda n: [invoke(function="x" * n)]),
    "account": (
        "123456789012",
        "999999999999",
        lambda a: [invoke(function=f"arn:aws:lambda:us-east-1:{a}:function:f")],
    ),
    "region": ("us-east-1", "eu-west-1", lambda r: [invoke(function=f"arn:aws:lambda:{r}:123456789012:function:f:1")]),
    "tenant": (256, 257, lambda n: [invoke(options={"TenantId": "x" * n})]),
    "client context": (3583, 3584, lambda n: [invoke(options={"ClientContext": "x" * n})]),
    "trace id": (8192, 8193, lambda n: [invoke(options={"XAmznTraceId": "x" * n})]),
    "updates": (200, 201, lambda n: [step("START", f"s{i}") for i in range(n)]),
}
BEYOND_THE_MODEL = {
    "step result",
    "context result",
    "invoke input",
    "execution result",
    "error",
    "account",
    "region",
    "updates",
}


@pytest.mark.parametrize("limit", EDGES)
def test_an_update_is_taken_at_the_limit_and_refused_past_it(run, limit):
    good, bad, batch = EDGES[limit]
    with refused() if limit in BEYOND_THE_MODEL else outside_model():
        run.send(*batch(bad))
    run.send(*batch(good))
    assert len(run.history) == 1 + len(batch(good))


def test_a_batch_is_limited_by_its_size_as_json(run):
    def batch(padding):
        return [invoke("a", Payload="\0" * 100_000), invoke("b", Payload="x" * padding)]

    request = {"CheckpointToken": run.token, "Updates": batch(0)}
    room = 750 * KB - len(json.dumps(request, separators=(",", ":")))
    with refused("Send a larger update alone"):
        run.send(*batch(room + 1))
    assert len(run.send(*batch(room))) == 2


def test_the_size_of_the_real_body_counts_when_it_is_given(run):
    request = {"CheckpointToken": run.token, "Updates": [step("START"), step("SUCCEED")]}
    with refused("768001 bytes"):
        run.service.checkpoint(run.arn, request, request_bytes=750 * KB + 1)
    assert "CheckpointToken" in run.service.checkpoint(run.arn, request, request_bytes=750 * KB)


@pytest.mark.parametrize(("synchronous", "limit"), [(True, 6 * MB), (False, MB)])
def test_input_and_result_are_limited_by_how_the_execution_started(synchronous, limit):
    with refused(status=413, code="RequestTooLargeException"):
        Driver(utf8(limit + 1), synchronous=synchronous)
    run = Driver(utf8(limit), synchronous=synchronous)
    with refused("over the limit"):
        run.send(update("EXECUTION", "SUCCEED", Payload=utf8(limit + 1)))
    run.send(update("EXECUTION", "SUCCEED", Payload=utf8(limit)))
    assert run.status == "SUCCEEDED"


@pytest.mark.parametrize(
    ("synchronous", "room"), [(True, 6 * MB - len('{"Status":"SUCCEEDED","Result":""}')), (False, MB)]
)
@pytest.mark.parametrize(("excess", "status"), [(0, "SUCCEEDED"), (1, "FAILED")])
def test_a_reply_is_limited(synchronous, room, excess, status):
    run = Driver(synchronous=synchronous)
    run.end({"Status": "SUCCEEDED", "Result": utf8(room + excess)})
    assert run.status == status


def test_a_callback_answer_is_limited(run):
    first, second = run.open_callback("a"), run.open_callback("b")
    with refused("over the limit"):
        run.service.succeed_callback(first, utf8(256 * KB + 1))
    with refused("over the limit"):
        run.service.fail_callback(second, error_of(32 * KB + 1))
    run.service.succeed_callback(first, utf8(256 * KB))
    run.service.fail_callback(second, error_of(32 * KB))
    assert [operation["Status"] for operation in run.send()] == ["SUCCEEDED", "FAILED"]


@pytest.mark.parametrize(("size", "status"), [(MB, "SUCCEEDED"), (MB + 1, "FAILED")])
def test_an_invoke_result_is_limited(run, size, status):
    run.send(invoke())
    run.service.finish_invoke(run.service.take_invokes()[0], result=utf8(size))
    assert run.operation()["Status"] == status


@pytest.mark.parametrize(
    ("option", "good", "bad"), [("name", "x" * 64, "x" * 65), ("timeout", YEAR, YEAR + 1), ("timeout", 1, 0)]
)
def test_start_options_are_limited(option, good, bad):
    with outside_model():
        Driver(**{option: bad})
    assert Driver(**{option: good}).description["Status"] == "RUNNING"


def test_client_tokens_page_sizes_and_reasons_are_limited(run):
    with outside_model("ClientToken"):
        run.checkpoint(ClientToken="x" * 65)
    run.checkpoint(ClientToken="x" * 64)
    with outside_model("MaxItems"):
        run.service.get_state(run.arn, run.token, None, 1001)
    run.service.get_state(run.arn, run.token, None, 1000)
    with outside_model("Reason"):
        run.service.pause(run.arn, "x" * 1025)
    run.service.pause(run.arn, "x" * 1024)


def test_operations_retries_and_failed_invocations_share_a_quota(run):
    run.send(step("START"), retry())
    run.crash()
    run.begin()
    steps = [step("START", f"s{i}") for i in range(30_000 - 3)]
    for start in range(0, len(steps), 200):
        request = {"CheckpointToken": run.token, "Updates": steps[start : start + 200]}
        run.token = run.service.checkpoint(run.arn, request)["CheckpointToken"]
    assert "CheckpointToken" in run.checkpoint(step("SUCCEED", "s0"))

    assert "CheckpointToken" not in run.checkpoint(step("START", "one-too-many"))
    assert run.operation("one-too-many")["Status"] == "STARTED"
    assert run.status == "FAILED"
    assert "30000 operations" in run.description["Error"]["ErrorMessage"]


@pytest.mark.parametrize("last_byte_from", ["step", "callback"])
def test_stored_data_has_a_quota(last_byte_from):
    megabyte = "x" * MB
    run = Driver(megabyte)
    callback_id = run.open_callback()
    for number in range(99):
        run.send(invoke(f"i{number}", Payload=megabyte))
    assert run.status == "RUNNING"

    if last_byte_from == "step":
        assert "CheckpointToken" not in run.checkpoint(step("START", "s"), step("SUCCEED", "s", Payload="1"))
    else:
        run.service.succeed_callback(callback_id, "1")
    assert run.description["Error"]["ErrorType"] == "ServiceQuotaExceededException"
