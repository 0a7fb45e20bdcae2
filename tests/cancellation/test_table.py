"""How a body ends decides what is recorded and what its caller gets, for each kind of body."""

import asyncio
import contextlib

import pytest

from durable_execution import CancellationTokenSource, OperationCanceledError, Retry, StepError

from .stories import SOON, Story, cancel_in, every_kind, forever, logs, note, observe, operate, running_kinds


@every_kind
@pytest.mark.parametrize("fails", [False, True])
async def test_a_recorded_outcome_stands_under_a_fired_token(kind, fails):
    outside, calls = CancellationTokenSource(), []

    async def body(token):
        calls.append(1)
        if fails:
            raise KeyError("no")
        return "value"

    async def scenario(ctx):
        try:
            return await operate(kind, ctx, body, token=outside.token, retry=Retry.NEVER)
        finally:
            if ctx.token.reason is None:  # not at a suspension
                outside.cancel("late")

    error = "CallbackSubmitterError" if kind == "submitter" else "KeyError"
    assert await Story(scenario).outcome() == (error if fails else "value")
    assert outside.token.is_cancelled
    assert calls == [1]


@every_kind
@pytest.mark.parametrize("origin", ["workflow", "outside", "link", "enclosing context"])
async def test_a_body_is_not_called_under_a_fired_token(kind, origin):
    outside, calls = CancellationTokenSource(), []
    outside.cancel("stop")

    async def scenario(ctx):
        source = CancellationTokenSource(*[outside.token] * (origin == "link"))

        async def enclosing(child, token):
            source.cancel("stop")
            return await operate(kind, child, calls.append)

        if origin == "enclosing context":
            return await ctx.run_in_child_context(enclosing, token=source.token)
        if origin == "workflow":
            source.cancel("stop")
        return await operate(kind, ctx, calls.append, token=outside.token if origin == "outside" else source.token)

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert calls == []
    assert story.actions("subject") == []


def as_cause(error):
    wrapper = ConnectionError("aborted")
    wrapper.__cause__ = error
    return wrapper


CANCEL_ERRORS = {
    "OperationCanceledError": lambda: OperationCanceledError("the body's own"),
    "CancelledError": asyncio.CancelledError,
    "cause": lambda: as_cause(OperationCanceledError()),
    "CancelledError as cause": lambda: as_cause(asyncio.CancelledError()),
    "group": lambda: ExceptionGroup("all", [OperationCanceledError()]),
    "mixed group": lambda: BaseExceptionGroup("all", [asyncio.CancelledError(), KeyError()]),
}


@every_kind
@pytest.mark.parametrize("make_error", CANCEL_ERRORS.values(), ids=CANCEL_ERRORS)
@pytest.mark.parametrize("blocking", [False, True])
async def test_a_cancel_error_under_a_fired_token_is_no_failure(kind, make_error, blocking):
    asked = []

    async def scenario(ctx):
        source = CancellationTokenSource()

        async def on_the_loop(token):
            with contextlib.suppress(asyncio.CancelledError):
                await token.wait()
            raise make_error()

        def at_once(token):
            source.cancel("stop")
            raise make_error()

        if blocking and kind == "context":  # workflow code sees a cancel from another context only once it is stored
            return await operate(kind, ctx, on_the_loop, token=cancel_in(0, source))
        body, token = (at_once, source.token) if blocking else (on_the_loop, cancel_in(SOON, source))
        return await operate(kind, ctx, body, token=token, retry=lambda error, attempt: asked.append(error))

    story = Story(scenario)
    assert await story.outcome() == "cancelled: stop"
    assert story.failures == asked == []
    assert "SUCCEED" not in story.body_actions(kind)


@every_kind
async def test_any_error_after_an_interrupt_is_logged_once_and_is_no_failure(kind, capsys):
    async def body(token):
        try:
            await forever()
        except asyncio.CancelledError:
            raise ConnectionError("half closed") from None

    story = Story(lambda ctx: operate(kind, ctx, body, token=cancel_in(SOON, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert story.failures == []
    [line] = logs(capsys, "WARNING", "ERROR")
    assert line["errorMessage"] == "half closed"
    assert "'subject'" in line["message"]


@every_kind
@pytest.mark.parametrize("error", [OperationCanceledError, asyncio.CancelledError])
@pytest.mark.parametrize("blocking", [False, True])
async def test_a_cancel_error_that_no_token_explains_is_a_failure(kind, error, blocking):
    calls = []

    def plain(token):
        calls.append(1)
        raise error

    async def coroutine(token):
        plain(token)

    async def scenario(ctx):
        with pytest.raises(StepError) as caught:
            await operate(kind, ctx, plain if blocking else coroutine, token=CancellationTokenSource().token)
        return str(caught.value)

    story = Story(scenario)
    assert "token had not fired" in await story.outcome()
    attempts = 3 if kind in ("step", "submitter") else 1
    assert len(calls) == attempts
    assert [a for a in story.body_actions(kind) if a != "START"] == ["RETRY"] * (attempts - 1) + ["FAIL"]


@every_kind
async def test_an_unrelated_error_with_no_interrupt_is_a_failure(kind):
    async def scenario(ctx):
        source = CancellationTokenSource()

        def blocking(token):
            with contextlib.suppress(OperationCanceledError):
                token.sleep(600)
            raise KeyError("unrelated")

        async def workflow_code(token):
            await token.wait()
            raise KeyError("unrelated")

        body = workflow_code if kind == "context" else blocking
        return await operate(kind, ctx, body, token=cancel_in(SOON, source), retry=Retry.NEVER)

    story = Story(scenario)
    assert await story.outcome() == ("CallbackSubmitterError" if kind == "submitter" else "KeyError")
    assert story.body_actions(kind) == ["START", "FAIL"]


@every_kind
@pytest.mark.parametrize("blocking", [False, True])
async def test_a_value_returned_under_a_fired_token_stands(kind, blocking, capsys):
    effects = []

    def plain(token):
        with contextlib.suppress(OperationCanceledError):
            token.sleep(600)
        return "value"

    async def coroutine(token):
        with contextlib.suppress(asyncio.CancelledError):
            await forever()
        return "value"

    async def cooperative(token):
        await token.wait()
        return "value"

    async def scenario(ctx):
        token = cancel_in(SOON, CancellationTokenSource())
        body = (cooperative if kind == "context" else plain) if blocking else coroutine
        first = await observe(operate(kind, ctx, body, token=token))
        return first, await observe(note(ctx, effects, "next", token=token))

    story = Story(scenario)
    # After a submitter, the next operation under the token is the wait for the answer.
    assert await story.outcome() == ("cancelled: stop" if kind == "submitter" else "value", "cancelled: stop")
    assert story.body_actions(kind) == ["START", "SUCCEED"]
    assert effects == []
    assert [line["cancellationsIgnored"] for line in logs(capsys, "INFO")] == [1]


@every_kind
@pytest.mark.parametrize("fired", ["caller", "parent", "grandparent"])
async def test_a_bodys_token_combines_the_callers_with_those_of_enclosing_contexts(kind, fired):
    reasons = set()

    async def body(token):
        try:
            await forever()
        finally:
            reasons.add(token.reason)

    async def scenario(ctx):
        tokens = {name: CancellationTokenSource().token for name in ("caller", "parent", "grandparent")}
        tokens[fired] = cancel_in(SOON, CancellationTokenSource(), fired)

        async def parent(child, token):
            return await observe(operate(kind, child, body, token=tokens["caller"]))

        async def grandparent(child, token):
            return await observe(child.run_in_child_context(parent, token=tokens["parent"]))

        return await ctx.run_in_child_context(grandparent, token=tokens["grandparent"])

    story = Story(scenario)
    assert await story.outcome() == f"cancelled: {fired}"
    assert reasons == {fired}


@running_kinds
async def test_a_cancelled_body_never_runs_again(kind):
    calls = []

    def body(token):
        calls.append(1)
        token.sleep(600)

    story = Story(lambda ctx: operate(kind, ctx, body, token=cancel_in(SOON, CancellationTokenSource())))
    assert await story.outcome() == "cancelled: stop"
    assert calls == [1]
    assert story.body_actions(kind) == ["START"]
    assert story.seconds < 1


@every_kind
@pytest.mark.parametrize("how", ["task.cancel", "asyncio.timeout", "wait_for", "TaskGroup"])
async def test_asyncio_cancellation_fires_the_bodys_token(kind, how):
    fired = set()

    async def body(token):
        try:
            await forever()
        finally:
            fired.add(token.is_cancelled)

    async def scenario(ctx):
        work = operate(kind, ctx, body)
        if how == "asyncio.timeout":
            async with asyncio.timeout(SOON):
                await work
        elif how == "wait_for":
            await asyncio.wait_for(work, SOON)
        elif how == "TaskGroup":
            async with asyncio.TaskGroup() as group:
                group.create_task(work)
                await asyncio.sleep(SOON)
                raise KeyError
        task = asyncio.create_task(work)
        await asyncio.sleep(SOON)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    story = Story(scenario)
    assert await story.outcome() == {"task.cancel": True, "TaskGroup": "ExceptionGroup"}.get(how, "TimeoutError")
    assert fired == {True}
    assert story.failures == []


async def test_a_token_does_not_let_a_task_group_exit_as_if_it_had_succeeded():
    async def scenario(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step(forever, token=cancel_in(SOON, CancellationTokenSource())))

    assert await Story(scenario).outcome() == "ExceptionGroup"
