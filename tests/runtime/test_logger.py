"""The JSON logger, and its silence on replay."""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from datetime import datetime
from decimal import Decimal

import pytest

from durable_execution import CallbackTimeoutError, Retry, durable_execution
from durable_execution.testing import LocalRunner
from tests.runtime.support import echo, edit_events, run


@pytest.fixture(autouse=True)
def unconfigured_logger(monkeypatch):
    logger = logging.getLogger("durable_execution")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)  # else pytest adds its own handlers
    logger.setLevel(logging.NOTSET)
    yield
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def lines(capsys):
    def refuse(constant):
        pytest.fail(f"{constant} is not JSON")

    return lambda: [json.loads(line, parse_constant=refuse) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture(params=["with UpdatedOperationIds", "without"])
def runner_for(request):
    def make(workflow, functions=None, **options):
        runner = LocalRunner(durable_execution(workflow, **options), functions)
        if request.param == "without":
            edit_events(runner, lambda event: event.pop("UpdatedOperationIds"))
        return runner

    return make


def messages(lines):
    return [line["message"] for line in lines()]


async def test_lines_carry_the_fields_of_the_execution_and_the_operation(lines):
    def charge(step, token):
        step.logger.warning("attempt %d", step.attempt)
        if step.attempt == 1:
            raise ConnectionError

    async def pay(ctx, token):
        ctx.logger.info("paying")
        await ctx.step(charge)

    async def workflow(event, ctx):
        ctx.logger.info("begun")
        await ctx.run_in_child_context(pay)

    execution = await run(workflow)
    logged = {line["message"]: line for line in lines()}

    assert set(logged["begun"]) == {"timestamp", "level", "message", "executionArn", "requestId"}
    assert datetime.fromisoformat(logged["begun"]["timestamp"]).tzname() == "UTC"
    assert {line["executionArn"] for line in logged.values()} == {execution.arn}
    assert logged["paying"]["operationName"] == "pay"
    expected = {
        "level": "WARNING",
        "operationName": "charge",
        "operationId": execution.operation("charge").id,
        "parentId": execution.operation("pay").id,
        "attempt": 2,
    }
    assert expected.items() <= logged["attempt 2"].items()
    assert logged["attempt 1"]["requestId"] == logged["begun"]["requestId"] != logged["attempt 2"]["requestId"]


@pytest.mark.parametrize("text", ['{"level": "ERROR"}', "two\nlines\u2028", "100% café ☃", "\x1b[31m", "\ud800", ""])
async def test_text_stays_text_on_one_line(lines, text):
    async def workflow(event, ctx):
        ctx.logger.info(text)

    await run(workflow)

    assert messages(lines) == [text]


async def test_extras_of_any_kind_are_kept_and_replace_no_field(lines):
    cycle = []
    cycle.append(cycle)

    async def workflow(event, ctx):
        plain = {"order": {"ids": [1]}, "total": Decimal("1.50"), "ratio": float("nan"), "cycle": cycle}
        ctx.logger.info("hello", extra={**plain, "name": "Ada", "message": "x", "level": "x", "executionArn": "x"})

    execution = await run(workflow)
    [line] = lines()

    assert (line["order"], line["total"], line["ratio"], line["cycle"]) == ({"ids": [1]}, "1.50", "nan", "[[...]]")
    assert (line["message"], line["level"], line["executionArn"]) == ("hello", "INFO", execution.arn)
    assert line["name_"] == "Ada"


async def test_an_exception_is_logged_with_its_trace(lines):
    async def workflow(event, ctx):
        try:
            int("seven")
        except ValueError:
            ctx.logger.exception("bad number")

    await run(workflow)
    [line] = lines()

    assert (line["level"], line["errorType"]) == ("ERROR", "ValueError")
    assert "seven" in line["errorMessage"]
    assert 'int("seven")' in "".join(line["stackTrace"])


async def test_stack_info_is_logged(lines):
    async def workflow(event, ctx):
        ctx.logger.info("here", stack_info=True)

    await run(workflow)

    assert "in workflow" in json.dumps(lines())


@pytest.mark.parametrize(("level", "count"), [("", 2), ("DEBUG", 3), ("WARN", 1), ("FATAL", 0)])
async def test_the_level_is_the_functions(lines, monkeypatch, level, count):
    monkeypatch.setenv("AWS_LAMBDA_LOG_LEVEL", level)

    async def workflow(event, ctx):
        ctx.logger.debug("debug")
        ctx.logger.info("info")
        ctx.logger.error("error")

    await run(workflow)

    assert messages(lines) == ["debug", "info", "error"][3 - count :]


async def test_a_handler_of_the_users_own_gets_the_records_instead(lines, caplog):
    logging.getLogger("durable_execution").addHandler(caplog.handler)

    async def workflow(event, ctx):
        ctx.logger.info("hello")

    execution = await run(workflow)

    assert {(record.message, record.executionArn) for record in caplog.records} == {("hello", execution.arn)}
    assert lines() == []


async def test_log_replays_repeats_lines_and_is_replaying_tells_them_apart(lines, runner_for):
    async def workflow(event, ctx):
        for place in ("first", "second"):
            ctx.logger.info("%s %s", place, ctx.is_replaying)
            await ctx.wait(5)

    await runner_for(workflow, log_replays=True).run()

    assert messages(lines) == ["first False", "first True", "second False", "first True", "second True"]


async def test_each_line_of_a_sequence_appears_once(lines, runner_for):
    async def flaky(step, token):
        if step.attempt == 1:
            raise ConnectionError

    async def workflow(event, ctx):
        ctx.logger.info("start")
        try:
            await ctx.step(echo, 1)
            ctx.logger.info("step")
            await ctx.wait(5)
            ctx.logger.info("wait")
            callback = await ctx.create_callback(timeout=10)
            ctx.logger.info("created")
            with contextlib.suppress(CallbackTimeoutError):
                await callback.result()
            ctx.logger.info("timed out")
            await ctx.step(flaky, retry=Retry(jitter=False))
            ctx.logger.info("retried")
            await ctx.invoke("other")
            ctx.logger.info("invoked")
            await asyncio.sleep(0.1)
            ctx.logger.info("napped")
            await asyncio.sleep(60)
            ctx.logger.info("slept")
            await ctx.wait(5)
        finally:
            ctx.logger.info("end")

    await runner_for(workflow, {"other": lambda event, context: None}).run()

    failed = "Attempt 1 of the step 'flaky' failed with ConnectionError. It is retried in 5 s."
    expected = ["start", "step", "wait", "created", "timed out", failed, "retried", "invoked", "napped", "slept", "end"]
    assert messages(lines) == expected


@pytest.mark.parametrize("in_contexts", [False, True])
@pytest.mark.parametrize("delays", [(5, 10, 20), (20, 10, 5), (5, 5, 5)], ids=str)
async def test_each_line_of_each_branch_appears_once(lines, runner_for, delays, in_contexts):
    async def branch(ctx, token, number):
        ctx.logger.info("%d begun", number)
        await ctx.wait(delays[number])
        ctx.logger.info("%d waited", number)
        await ctx.step(echo, 1, number)
        ctx.logger.info("%d stepped", number)
        await ctx.wait(30)

    async def workflow(event, ctx):
        await asyncio.gather(
            *(ctx.run_in_child_context(branch, n) if in_contexts else branch(ctx, None, n) for n in range(3))
        )

    await runner_for(workflow).run()

    expected = [f"{number} {place}" for number in range(3) for place in ("begun", "waited", "stepped")]
    assert Counter(messages(lines)) == Counter(expected)


async def test_a_line_after_a_wait_that_wrote_nothing_appears_once(lines):
    async def workflow(event, ctx):
        later = asyncio.create_task(ctx.wait(60))
        await ctx.wait(5)
        ctx.logger.info("first")
        await later
        ctx.logger.info("second")

    await LocalRunner(durable_execution(workflow)).run()

    assert messages(lines) == ["first", "second"]


async def test_a_line_after_an_answer_that_came_early_appears_once(lines, runner_for):
    async def workflow(event, ctx):
        callback = await ctx.create_callback()
        await ctx.wait(60)
        ctx.logger.info("waited")
        ctx.logger.info(await callback.result())
        await ctx.wait(60)

    execution = await runner_for(workflow).start()
    await (await execution.callback()).succeed("answered")
    await execution.wait()

    assert messages(lines) == ["waited", "answered"]
