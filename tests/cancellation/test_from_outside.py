"""A cancel from outside reaches the workflow wherever it is, and decides how the execution ends."""

import asyncio

import pytest

from durable_execution import (
    CancellationTokenSource,
    Completion,
    OperationCanceledError,
    Retry,
    durable_execution,
)
from durable_execution.testing import LocalRunner, OpenCallback, WorkflowStuckError

from .outside import CANCELED, DAY, cancellable, cancelled, ending, note, refuse, work


async def in_a_task_group(ctx):
    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.wait(DAY))
        group.create_task(asyncio.sleep(DAY))


async def for_an_answer(ctx):
    await (await ctx.create_callback()).result()


async def for_the_token(ctx):
    await ctx.token.wait()
    ctx.token.raise_if_cancelled()


WAITS = {
    "wait": lambda ctx: ctx.wait(DAY),
    "callback": for_an_answer,
    "wait_for_callback": lambda ctx: ctx.wait_for_callback(lambda callback_id, step, token: None),
    "back-off": lambda ctx: ctx.step(refuse, retry=Retry(delay=DAY, max_delay=DAY, jitter=False)),
    "condition": lambda ctx: ctx.wait_for_condition(
        lambda state, step, token: state, initial_state=0, until=bool, poll=Retry(delay=60, jitter=False)
    ),
    "sleep": lambda ctx: asyncio.sleep(DAY),
    "wait_for": lambda ctx: asyncio.wait_for(ctx.wait(2 * DAY), DAY),
    "event": lambda ctx: asyncio.Event().wait(),
    "token": for_the_token,
    "gather": lambda ctx: asyncio.gather(ctx.wait(DAY), asyncio.sleep(DAY)),
    "task group": in_a_task_group,
    "wait in a child": lambda ctx: ctx.run_in_child_context(lambda child, token: child.wait(DAY)),
    "sleep in a child": lambda ctx: ctx.run_in_child_context(lambda child, token: asyncio.sleep(DAY)),
    "own token": lambda ctx: ctx.wait(DAY, token=CancellationTokenSource().token),
}


@pytest.mark.parametrize("waiting", WAITS.values(), ids=WAITS)
async def test_it_ends_a_suspended_workflow_in_one_more_invocation(waiting):
    execution = await cancelled(cancellable(waiting))

    assert ending(execution) == CANCELED
    assert execution.invocations == 2
    assert execution.elapsed.total_seconds() < 10.5


def block(step, token):
    token.sleep(600)


@pytest.mark.parametrize("suspend_grace", [None, 0])
@pytest.mark.parametrize("offset", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("body", [work, block])
async def test_it_reaches_a_busy_step_within_one_poll(body, offset, suspend_grace):
    tokens = []

    def busy(step, token):
        tokens.append(token)
        return body(step, token)

    execution = await cancellable(lambda ctx: ctx.step(busy), suspend_grace=suspend_grace).start()
    await execution.advance(30 + offset)
    asked = execution.elapsed

    await execution.cancel("no longer needed")
    await execution.wait()

    assert ending(execution) == CANCELED
    assert (execution.elapsed - asked).total_seconds() <= 1
    assert [token.reason for token in tokens] == ["no longer needed"]
    assert (execution.invocations, execution.operation("busy").status) == (1, "STARTED")


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("completion", [None, Completion(tolerated_failures=6)])
async def test_a_map_in_flight_undoes_its_running_items_and_starts_no_more(flat, completion):
    log = []

    async def ship(ctx, token, item):
        async with ctx.saga() as saga:
            saga.on_failure(note, log, f"undo {item}")
            await ctx.step(note, log, f"start {item}")
            await (ctx.wait(DAY) if item == 2 else ctx.step(work, 600 * item))

    execution = await cancelled(
        cancellable(
            lambda ctx: ctx.map(range(6), ship, max_concurrency=2, flat=flat, completion=completion, name="all")
        )
    )

    assert ending(execution) == CANCELED
    assert sorted(log) == ["start 0", "start 1", "start 2", "undo 1", "undo 2"]
    assert execution.operation("all").status == "STARTED"


async def test_swallowing_the_error_starts_no_further_unshielded_work():
    log = []

    async def stubborn(ctx):
        refused = []
        for attempt in (
            lambda: ctx.wait(DAY, name="first"),
            lambda: ctx.step(note, log, "step"),
            lambda: ctx.step(note, log, "step with a fresh token", token=CancellationTokenSource().token),
            lambda: ctx.run_in_child_context(lambda child, token: log.append("child")),
            lambda: ctx.map([1], lambda child, token, item: log.append("item")),
            lambda: ctx.wait_for_callback(lambda callback_id, step, token: log.append("submitter")),
            lambda: ctx.create_callback(),
            lambda: ctx.invoke("billing", None),
            lambda: ctx.wait(1),
        ):
            try:
                await attempt()
            except OperationCanceledError as error:
                refused.append(error.reason)
        async with ctx.shield():
            await ctx.step(note, log, "shielded", name="last")
        return refused

    execution = await cancelled(cancellable(stubborn))

    assert (execution.status, execution.result) == ("SUCCEEDED", ["no longer needed"] * 9)
    assert log == ["shielded"]
    assert [operation.name for operation in execution.operations] == ["cancel-request", "first", "last"]


async def test_a_loop_that_retries_after_every_error_is_failed_and_told_why():
    tries = []

    async def forever(ctx):
        while True:
            try:
                await ctx.wait(DAY)
            except Exception:
                tries.append(True)

    execution = await cancelled(cancellable(forever))

    assert execution.error.type == "DeadlockError"
    assert "do not retry after OperationCanceledError" in execution.error.message
    assert len(tries) == 30_000
    assert "forever (test_from_outside.py" in execution.error.message


async def test_calls_that_were_all_made_before_being_refused_are_no_loop(monkeypatch):
    monkeypatch.setattr("durable_execution.runtime.order.scheduler.EXECUTION_OPERATIONS", 10)

    async def queued(ctx):
        await ctx.token.wait()
        calls = [ctx.wait(DAY) for _ in range(20)]
        for call in calls:
            with pytest.raises(OperationCanceledError):
                await call
        return "unwound"

    assert (await cancelled(cancellable(queued))).result == "unwound"


async def test_a_step_that_outlasts_the_cancel_keeps_its_result_and_is_the_last():
    log = []

    async def finish_first(ctx):
        await ctx.step(work, 13, interrupt=False)
        await ctx.step(note, log, "next")

    execution = await cancelled(cancellable(finish_first))

    assert ending(execution) == CANCELED
    assert (execution.operation("work").status, log) == ("SUCCEEDED", [])


async def own_source(ctx):
    source = CancellationTokenSource()
    source.cancel_after(5)
    await ctx.wait(DAY, token=source.token)


async def own_task(ctx):
    task = asyncio.create_task(ctx.wait(DAY))
    await ctx.wait(5)
    task.cancel()
    await task


@pytest.mark.parametrize(("stray", "kind"), [(own_source, "OperationCanceledError"), (own_task, "CancelledError")])
async def test_a_cancel_error_that_nobody_asked_for_is_an_ordinary_failure(stray, kind):
    execution = await cancellable(stray).run()

    assert (execution.status, execution.error.type) == ("FAILED", kind)
    assert execution.operation("cancel-request").status == "STARTED"


async def test_a_second_cancel_changes_nothing():
    log = []

    async def slow_to_leave(ctx):
        try:
            await ctx.wait(DAY)
        finally:
            async with ctx.shield():
                await ctx.wait(60)
                await ctx.step(note, log, ctx.token.reason)

    execution = await cancellable(slow_to_leave).start()

    assert [await execution.cancel("no longer needed"), await execution.cancel("again")] == [True, False]
    assert execution.status == "RUNNING"
    assert ending(await execution.wait()) == CANCELED
    assert log == ["no longer needed"]


@pytest.mark.parametrize("end", ["wait", "stop"])
async def test_a_cancel_after_the_end_changes_nothing(end):
    execution = await cancellable(lambda ctx: ctx.wait(60)).start()
    await getattr(execution, end)()
    history = execution.history

    assert await execution.cancel("too late") is False
    assert execution.history == history


async def test_a_handler_that_returns_at_once_leaves_nothing_to_cancel():
    execution = await cancellable(lambda ctx: asyncio.sleep(0, "done")).start()

    assert await execution.cancel() is False
    assert (execution.result, execution.operations) == ("done", [])


async def test_a_cancel_before_the_first_checkpoint_is_not_lost():
    execution = await cancellable(lambda ctx: ctx.wait(DAY), latency=2).start()
    assert execution.operations == []

    assert await execution.cancel("no longer needed") is True
    assert ending(await execution.wait()) == CANCELED
    assert execution.elapsed.total_seconds() < 10


@pytest.mark.parametrize("tenths", range(0, 50, 2))
async def test_whenever_the_cancel_lands_the_work_is_either_finished_or_undone(tenths):
    log = []

    async def order(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(note, log, "undo")
            await ctx.step(work, 0.5)
            await ctx.wait(1)
            await asyncio.sleep(0.3)
            await ctx.step(note, log, "ship")

    execution = await cancellable(order, latency=0.4).start()
    await execution.advance(tenths / 10)
    accepted = await execution.cancel("no longer needed")
    await execution.wait()

    if execution.status == "SUCCEEDED":
        assert (log, tenths > 20) == (["ship"], True)
    else:
        assert (accepted, ending(execution)) == (True, CANCELED)
        assert log in (["undo"], ["ship", "undo"])


@pytest.mark.parametrize(
    ("reason", "seen", "message"),
    [
        (None, None, "The execution was cancelled."),
        ("", None, "The execution was cancelled."),
        ("取消し 🛑\n\x00", "取消し 🛑\n\x00", "取消し 🛑\n\x00"),
        ('{"by": "%s"}', '{"by": "%s"}', '{"by": "%s"}'),
        ("null", "null", "null"),
        ("DEADLINE", "DEADLINE", "DEADLINE"),
        ("é" * 100_000, "é" * 100_000, "é" * 1024),
    ],
    ids=["none", "empty", "non-ascii", "json", "null", "like a termination", "long"],
)
async def test_the_reason_is_plain_text(reason, seen, message):
    reasons = []

    async def listen(ctx):
        async with ctx.saga() as saga:
            saga.on_failure(note, reasons, "undone")
            await ctx.token.wait()
            reasons.append(ctx.token.reason)
            await ctx.wait(1)

    execution = await cancelled(cancellable(listen), reason)

    assert ending(execution) == ("FAILED", "ExecutionCanceled", message)
    assert reasons == [seen, "undone"]


@pytest.mark.parametrize(
    ("reason", "kind", "says"),
    [(b"bytes", TypeError, "is text, not bytes"), ("x" * 300_000, ValueError, "over the limit")],
    ids=["not text", "oversized"],
)
async def test_a_bad_reason_is_refused_and_the_execution_can_still_be_cancelled(reason, kind, says):
    execution = await cancellable(lambda ctx: ctx.wait(DAY)).start()

    with pytest.raises(kind, match=says):
        await execution.cancel(reason)

    assert await execution.cancel("no longer needed") is True
    assert ending(await execution.wait()) == CANCELED


async def test_cancelling_a_handler_that_is_not_cancellable_names_the_option():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60)

    execution = await LocalRunner(handler).start()

    with pytest.raises(TypeError, match="cancellable=True"):
        await execution.cancel()

    assert (await execution.wait()).status == "SUCCEEDED"
    assert [operation.type for operation in execution.operations] == ["WAIT"]


async def test_the_request_is_one_callback_that_a_sender_finds_in_history():
    async def twice(ctx):
        await ctx.wait(60)
        return await ctx.wait_for_callback(lambda callback_id, step, token: None)

    execution = await cancellable(twice).start()
    await (await execution.callback()).succeed("not a cancel")
    await execution.wait()

    [event] = [event for event in execution.history if event.get("SubType") == "CancelRequest"]
    assert (event["EventId"], event["EventType"], event["Name"]) == (2, "CallbackStarted", "cancel-request")
    assert list(event["CallbackStartedDetails"]) == ["CallbackId"]
    assert execution.result == "not a cancel"


async def test_failing_the_request_cancels_too():
    execution = await cancellable(lambda ctx: ctx.wait(DAY)).start()
    request = OpenCallback(execution, execution.history[1]["CallbackStartedDetails"]["CallbackId"])

    await request.fail("no longer needed", error_type="Withdrawn")

    assert ending(await execution.wait()) == CANCELED


async def test_making_a_handler_cancellable_moves_no_operation():
    async def handler(event, ctx):
        await ctx.wait(60, name="pause")

    runs = [await LocalRunner(durable_execution(cancellable=on)(handler)).run() for on in (False, True)]

    assert runs[0].operation("pause").id == runs[1].operation("pause").id


async def test_it_ends_the_wait_for_an_invoke():
    @durable_execution
    async def slow(event, ctx):
        await ctx.wait(DAY)

    execution = await cancelled(
        cancellable(lambda ctx: ctx.invoke("slow", None, name="call"), functions={"slow": slow})
    )

    assert (ending(execution), execution.operation("call").status) == (CANCELED, "STARTED")


async def test_a_deadlocked_workflow_stays_open_for_a_cancel():
    execution = await cancellable(lambda ctx: asyncio.Event().wait()).start()

    with pytest.raises(WorkflowStuckError, match="waits for the cancel request"):
        await execution.wait()

    assert execution.status == "RUNNING"
