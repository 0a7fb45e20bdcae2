"""S3Offload when S3 fails, or holds something other than what was stored."""

import io
import json

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import EndpointConnectionError, NoCredentialsError, ReadTimeoutError
from urllib3 import HTTPResponse

from durable_execution import SerializationError, durable_execution
from durable_execution.integrations.s3 import S3Offload
from durable_execution.testing import LocalRunner, replay

from .s3_bucket import LARGE, NAME, bucket_fixture, refusal  # noqa: F401


def raising(error):
    def action():
        raise error

    return action


def render(*_):
    return LARGE


async def workflow(event, ctx):
    try:
        text = await ctx.step(render, at_most_once=event == "at most once")
    except SerializationError as error:
        return f"caught: {error}"
    await ctx.wait(60)
    return len(text)


PASSING = {
    "slow down": refusal(503, "SlowDown"),
    "internal": refusal(500, "InternalError"),
    "idle socket": refusal(400, "RequestTimeout"),
    "expired token": refusal(400, "ExpiredToken"),
    "no connection": raising(EndpointConnectionError(endpoint_url="s3")),
    "no answer": raising(ReadTimeoutError(endpoint_url="s3")),
}


@pytest.mark.parametrize("fault", PASSING)
@pytest.mark.parametrize("call", ["PutObject", "GetObject"])
async def test_a_passing_fault_costs_an_invocation_and_no_attempt(bucket, call, fault):
    bucket.upset(call, PASSING[fault])

    execution = await bucket.runner(workflow).run()

    assert (execution.result, execution.invocations) == (len(LARGE), 3)
    assert execution.operation("render").attempts == 1


async def test_a_download_that_is_cut_short_is_not_taken_for_an_altered_object(bucket):
    headers = {"content-length": str(len(LARGE) + 2)}
    cut = HTTPResponse(io.BytesIO(b'"xx'), preload_content=False)
    bucket.upset("GetObject", lambda: AWSResponse("", 200, headers, cut))

    execution = await bucket.runner(workflow).run()

    assert (execution.result, execution.invocations) == (len(LARGE), 3)


async def test_a_lost_upload_interrupts_an_at_most_once_attempt(bucket):
    bucket.upset("PutObject", PASSING["slow down"])

    execution = await bucket.runner(workflow).run("at most once")

    assert "StepInterruptedError" in execution.timeline
    assert (execution.result, execution.operation("render").attempts) == (len(LARGE), 2)


LASTING = {
    "s3:PutObject and s3:GetObject": refusal(403, "AccessDenied"),
    "KMS.DisabledException": refusal(400, "KMS.DisabledException"),
    "Unable to locate credentials": raising(NoCredentialsError()),
}


@pytest.mark.parametrize("message", LASTING)
async def test_a_lasting_fault_in_an_upload_fails_the_step_once(bucket, message):
    bucket.upset("PutObject", LASTING[message])

    execution = await bucket.runner(workflow).run()

    assert execution.result.startswith("caught: The result of the step 'render' cannot be stored. s3://results/")
    assert message in execution.result
    assert (execution.invocations, bucket.calls) == (1, ["PutObject"])


@pytest.mark.parametrize("message", LASTING)
async def test_a_lasting_fault_in_a_download_fails_the_execution_whatever_catches_it(bucket, message):
    bucket.upset("GetObject", LASTING[message])

    execution = await bucket.runner(workflow).run()

    assert (execution.status, execution.error.type, execution.invocations) == ("FAILED", "SerializationError", 2)
    assert message in execution.error.message


@pytest.mark.parametrize(
    "use",
    [
        lambda ctx: ctx.step(render),
        lambda ctx: ctx.run_in_child_context(render),
        lambda ctx: ctx.wait_for_condition(render, until=lambda state: False),
        lambda ctx: ctx.map([1], render),
    ],
    ids=["step", "child", "state", "item"],
)
async def test_with_no_bucket_an_operation_fails_alike_on_every_replay(bucket, use):
    errors = []

    @durable_execution(serializer=S3Offload("absent", client=bucket.client))
    async def handler(event, ctx):
        try:
            await use(ctx)
        except SerializationError as error:
            errors.append(str(error))
        await ctx.wait(1)

    execution = await LocalRunner(handler).run()

    assert await replay(handler, execution.history)
    assert errors == [errors[0]] * 3
    assert "Create the bucket" in errors[0]
    assert bucket.calls == ["PutObject"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing"), (f'"y{LARGE[1:]}"', "was altered"), ('"short"', "was altered")],
    ids=["deleted", "same size", "other size"],
)
async def test_a_missing_or_altered_object_fails_the_execution_and_is_named(bucket, content, message):
    execution = await bucket.runner(workflow).start()
    [key] = bucket.objects()
    if content is None:
        bucket.admin.delete_object(Bucket=NAME, Key=key)
    else:
        bucket.admin.put_object(Bucket=NAME, Key=key, Body=content)

    await execution.wait()

    assert (execution.error.type, execution.invocations) == ("SerializationError", 2)
    assert execution.error.message.startswith(f"The result of the step 'render' cannot be read. s3://results/{key}")
    assert message in execution.error.message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bucket": "payroll"}, "reads only its own"),
        ({"key": "payroll/2026"}, "reads only its own"),
        ({"key": "durable-execution/../payroll"}, "reads only its own"),
        ({"key": "durable-execution/../payroll", "sha256": "../payroll"}, "malformed"),
        ({"bytes": None}, "malformed"),
        ({"version": 2}, "Upgrade"),
    ],
)
async def test_a_changed_reference_reads_nothing(bucket, change, message):
    runner = bucket.runner(workflow)
    history = (await runner.start()).history
    [result] = [event["StepSucceededDetails"]["Result"] for event in history if "StepSucceededDetails" in event]
    fields = json.loads(result["Payload"])["v"] | change
    result["Payload"] = json.dumps({"$t": "s3", "v": fields}, separators=(",", ":"))

    report = await replay(durable_execution(workflow, serializer=bucket.offload()), history)

    assert message in report.divergence.message
    assert bucket.calls == ["PutObject"]
