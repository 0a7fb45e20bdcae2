"""Each failed attempt and each failed execution writes one line."""

import asyncio
import contextlib
import json
import logging

import pytest

from durable_execution import CallbackSubmitterError, Retry, durable_execution
from durable_execution.protocol.transport import ServiceError
from durable_execution.testing import LocalRunner, replay
from tests.runtime.support import echo, refuse
from tests.runtime.test_logger import unconfigured_logger  # noqa: F401


def parse_price():
    return int("n/a")


def load(*_):
    try:
        parse_price()
    except ValueError as error:
        raise RuntimeError("bad row") from error


@pytest.fixture
def logged(capsys):
    async def run(workflow, **options):
        execution = await LocalRunner(durable_execution(workflow, **options)).run()
        return execution, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


async def test_attempts_and_the_execution_are_logged_once_with_their_causes(logged, capsys):
    async def workflow(event, ctx):
        try:
            await ctx.step(load, retry=Retry(attempts=2, delay=3, jitter=False))
        finally:
            await ctx.wait(60)

    execution, found = await logged(workflow, log_replays=True)

    assert [(line["level"], line["message"]) for line in found] == [
        ("WARNING", "Attempt 1 of the step 'load' failed with RuntimeError. It is retried in 3 s."),
        ("WARNING", "Attempt 2 of the step 'load' failed with RuntimeError. It is not retried."),
        ("ERROR", "The execution failed with RuntimeError."),
    ]
    assert [(line.get("attempt"), line.get("willRetry"), line.get("retryDelaySeconds")) for line in found] == [
        (1, True, 3),
        (2, False, None),
        (None, None, None),
    ]
    for line in found:
        assert (line["executionArn"], line["errorMessage"]) == (execution.arn, "bad row")
        assert "in parse_price" in "\n".join(line["stackTrace"])

    await replay(durable_execution(workflow), execution.history)
    assert capsys.readouterr().out == ""


async def test_submitters_checks_and_undo_steps_are_logged(logged):
    async def workflow(event, ctx):
        with contextlib.suppress(CallbackSubmitterError):
            await ctx.wait_for_callback(load, name="ask", retry=Retry.NEVER)
        with contextlib.suppress(ExceptionGroup):
            async with ctx.saga() as saga:
                saga.on_failure(load, name="refund", retry=Retry.NEVER)
                await ctx.wait_for_condition(load, name="poll", initial_state=0, until=bool)
        await ctx.wait(60)

    _, found = await logged(workflow)

    assert [(line["level"], line["message"].partition(" failed with")[0]) for line in found] == [
        ("WARNING", "Attempt 1 of the submitter of the wait_for_callback 'ask'"),
        ("WARNING", "Attempt 1 of the wait_for_condition 'poll'"),
        ("ERROR", "An undo step failed. Attempt 1 of the step 'refund'"),
    ]


async def test_a_fault_that_the_workflow_catches_is_logged(logged):
    names = iter(["first", "second"])

    async def workflow(event, ctx):
        with contextlib.suppress(Exception):
            await ctx.wait(60, name=next(names))

    _, [line] = await logged(workflow)

    assert (line["level"], line["errorType"]) == ("ERROR", "NonDeterminismError")


async def test_a_refused_checkpoint_is_logged(capsys):
    @durable_execution
    async def handler(event, ctx):
        await ctx.step(echo, 1)

    refuse(runner := LocalRunner(handler), ServiceError(400, "InvalidParameterValueException", "Too large"))
    await runner.run()

    line = json.loads(capsys.readouterr().out)
    assert (line["level"], "Too large" in line["errorMessage"]) == ("ERROR", True)


async def test_polls_cancels_and_suspensions_are_no_failures(capsys):
    async def sleep(step, token):
        await asyncio.sleep(3600)

    @durable_execution(cancellable=True)
    async def handler(event, ctx):
        await ctx.wait_for_condition(lambda n, step, token: n + 1, initial_state=0, until=lambda n: n == 2)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await ctx.step(sleep)
        await ctx.wait_for_callback(lambda callback_id, step, token: None, name="ask")

    execution = await LocalRunner(handler).start()
    await execution.callback("ask")
    await execution.cancel()

    assert (await execution.wait()).error.type == "ExecutionCanceled"
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({}, ["WARNING", "Level 35", "CRITICAL"]),
        ({"AWS_LAMBDA_LOG_FORMAT": "JSON"}, ["WARN", "WARN", "FATAL"]),
        ({"AWS_LAMBDA_LOG_FORMAT": "JSON", "AWS_LAMBDA_LOG_LEVEL": "WARN"}, ["WARN", "WARN", "FATAL"]),
    ],
)
async def test_under_lambdas_filter_levels_have_its_names(variables, names, logged, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    async def workflow(event, ctx):
        for level in (logging.WARNING, 35, logging.CRITICAL):
            ctx.logger.log(level, "look")

    assert [line["level"] for line in (await logged(workflow))[1]] == names
