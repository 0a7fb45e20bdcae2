"""Workflows written with AWS's own SDK. The input names the one to run."""

import os

import boto3
from aws_durable_execution_sdk_python import CallbackError, InvokeError, durable_execution
from aws_durable_execution_sdk_python.config import CallbackConfig, Duration, MapConfig, StepConfig
from aws_durable_execution_sdk_python.retries import RetryDecision

SECOND = Duration.from_seconds(1)
TWO_ATTEMPTS = StepConfig(retry_strategy=lambda error, attempt: RetryDecision(attempt < 2, SECOND))


def steps(ctx):
    first = ctx.step(lambda _: 20, name="first")
    ctx.logger.info("Half way")
    return ctx.step(lambda _: first + 22, name="second")


def retry(ctx):
    def flaky(step):
        if step.attempt == 1:
            raise ConnectionError("try again")
        return step.attempt

    return ctx.step(flaky, config=TWO_ATTEMPTS)


def failure(ctx):
    return ctx.step(lambda _: 1 / 0, config=TWO_ATTEMPTS)


def wait(ctx):
    ctx.step(lambda _: None)
    ctx.wait(SECOND)
    return "rested"


def callback(ctx):
    def approve(callback_id, _):
        boto3.client("lambda").send_durable_execution_callback_success(CallbackId=callback_id, Result=b"approved")

    return ctx.wait_for_callback(approve)


def answered_meanwhile(ctx):
    """Forces a race: the SDK has decided to suspend when a checkpoint's reply tells it of the answer."""
    created = ctx.create_callback()
    try:
        return created.result()
    except BaseException:
        boto3.client("lambda").send_durable_execution_callback_success(CallbackId=created.callback_id, Result=b"late")
        ctx.step(lambda _: None)
        raise


def unanswered(ctx):
    try:
        return ctx.create_callback(config=CallbackConfig(timeout=SECOND)).result()
    except CallbackError as error:
        return type(error).__name__


def child(ctx):
    return ctx.run_in_child_context(wait)


def large_child(ctx):
    """Too large to store, so the SDK asks the service to keep the children, and replays them."""
    text = ctx.run_in_child_context(lambda inner: inner.step(lambda _: "x") * 300_000)
    ctx.wait(SECOND)
    return len(text)


def squares(ctx):
    def square(item, number, *_):
        return item.step(lambda _: number**2)

    return ctx.map([1, 2, 3], square, config=MapConfig(max_concurrency=2)).get_results()


def invoke(ctx):
    return [ctx.invoke(os.environ["DURABLE_TARGET"], "wait"), ctx.invoke(os.environ["PLAIN_TARGET"], {"n": 1})]


def failed_invoke(ctx):
    try:
        return ctx.invoke(os.environ["DURABLE_TARGET"], "failure")
    except InvokeError as error:
        return str(error)


@durable_execution
def handler(story, ctx):
    return globals()[story](ctx)
