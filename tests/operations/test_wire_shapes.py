"""The exact events that each operation leaves, as AWS's conformance suite counts them."""

import asyncio

import pytest

from durable_execution import Retry

from .harness import PAYLOAD_LIMIT, answering, run, runner_of
from .kinds import Declined, raising

END = "InvocationCompleted"
TWICE = Retry(attempts=2, delay=1)


def shape(execution):
    """Each event as `Type SubType name<parent's SubType`, leaving out what it lacks."""
    subtypes = {operation.id: operation.subtype for operation in execution.operations}
    lines = []
    for event in execution.history[1:-1]:
        line = " ".join(event[key] for key in ("EventType", "SubType", "Name") if key in event)
        lines.append(f"{line}<{subtypes[event['ParentId']]}" if "ParentId" in event else line)
    return lines


async def work(*_):
    return "a"


async def flaky(step, token):
    if step.attempt == 1:
        raise OSError


CASES = {
    "step": (lambda ctx: ctx.step(work), ["StepStarted Step work", "StepSucceeded Step work", END]),
    "failed step": (
        lambda ctx: ctx.step(raising(Declined("51")), name="x", retry=TWICE),
        ["StepStarted Step x", "StepFailed Step x", END] * 2,
    ),
    "retried step": (
        lambda ctx: ctx.step(flaky, name="x", retry=TWICE),
        ["StepStarted Step x", "StepFailed Step x", END, "StepStarted Step x", "StepSucceeded Step x", END],
    ),
    "retried at-most-once step": (
        lambda ctx: ctx.step(flaky, name="x", retry=TWICE, at_most_once=True),
        ["StepStarted Step x", "StepFailed Step x", END, "StepStarted Step x", "StepSucceeded Step x", END],
    ),
    "step within its timeout": (
        lambda ctx: ctx.step(work, timeout=5),
        ["StepStarted Step work", "StepSucceeded Step work", END],
    ),
    "timed-out step": (
        lambda ctx: ctx.step(lambda step, token: token.sleep(60), timeout=5, retry=Retry.NEVER),
        ["StepStarted Step", "StepFailed Step", END],
    ),
    "wait": (lambda ctx: ctx.wait(1), ["WaitStarted Wait", END, "WaitSucceeded Wait", END]),
    "empty context": (
        lambda ctx: ctx.run_in_child_context(work),
        ["ContextStarted RunInChildContext work", "ContextSucceeded RunInChildContext work", END],
    ),
    "oversized context": (
        lambda ctx: ctx.run_in_child_context(lambda child, token: "x" * PAYLOAD_LIMIT),
        ["ContextStarted RunInChildContext", "ContextSucceeded RunInChildContext", END],
    ),
    "failed context": (
        lambda ctx: ctx.run_in_child_context(lambda child, token: child.step(flaky, retry=Retry.NEVER)),
        [
            "ContextStarted RunInChildContext",
            "StepStarted Step flaky<RunInChildContext",
            "StepFailed Step flaky<RunInChildContext",
            "ContextFailed RunInChildContext",
            END,
        ],
    ),
    "context with a wait": (
        lambda ctx: ctx.run_in_child_context(lambda child, token: child.wait(1)),
        [
            "ContextStarted RunInChildContext",
            "WaitStarted Wait<RunInChildContext",
            END,
            "WaitSucceeded Wait<RunInChildContext",
            "ContextSucceeded RunInChildContext",
            END,
        ],
    ),
    "condition": (
        lambda ctx: ctx.wait_for_condition(lambda state, step, token: step.attempt == 2),
        ["StepStarted WaitForCondition", "StepSucceeded WaitForCondition", END] * 2,
    ),
    "unmet condition": (
        lambda ctx: ctx.wait_for_condition(lambda state, step, token: False, poll=TWICE),
        [
            *("StepStarted WaitForCondition", "StepSucceeded WaitForCondition", END),
            *("StepStarted WaitForCondition", "StepFailed WaitForCondition", END),
        ],
    ),
    "invoke": (
        lambda ctx: ctx.invoke("slow"),
        ["ChainedInvokeStarted ChainedInvoke", END, "ChainedInvokeSucceeded ChainedInvoke", END],
    ),
    "failed submitter": (
        lambda ctx: ctx.wait_for_callback(raising(OSError()), name="x", retry=Retry.NEVER),
        [
            "ContextStarted WaitForCallback x",
            "CallbackStarted Callback<WaitForCallback",
            "StepStarted Step<WaitForCallback",
            "StepFailed Step<WaitForCallback",
            "ContextFailed WaitForCallback x",
            END,
        ],
    ),
}


@pytest.mark.parametrize("latency", [0, 0.03])
@pytest.mark.parametrize("case", CASES)
async def test_an_operation_leaves_exactly_its_own_events(case, latency):
    async def slow(event, context):
        await asyncio.sleep(5)

    workflow, expected = CASES[case]

    assert shape(await run(workflow, latency=latency, functions={"slow": slow})) == expected


async def test_wait_for_callback_is_a_named_context_around_a_callback_and_a_step():
    execution = await runner_of(lambda ctx: ctx.wait_for_callback(work, name="x")).start()
    await answering("yes")(execution)

    assert shape(execution) == [
        "ContextStarted WaitForCallback x",
        "CallbackStarted Callback<WaitForCallback",
        "StepStarted Step<WaitForCallback",
        "StepSucceeded Step<WaitForCallback",
        END,
        "CallbackSucceeded Callback<WaitForCallback",
        "ContextSucceeded WaitForCallback x",
        END,
    ]


async def test_an_answer_that_comes_before_its_await_adds_no_record():
    async def workflow(ctx):
        callback = await ctx.create_callback(name="x")
        await ctx.step(work)
        await ctx.wait(60)
        return await callback.result()

    execution = await runner_of(workflow).start()
    await answering("yes")(execution)

    assert shape(await execution.wait()) == [
        *("CallbackStarted Callback x", "StepStarted Step work", "StepSucceeded Step work", "WaitStarted Wait", END),
        *("CallbackSucceeded Callback x", END),
        *("WaitSucceeded Wait", END),
    ]


async def test_a_slow_steps_start_is_stored_while_it_runs():
    execution = await runner_of(lambda ctx: ctx.step(lambda step, token: asyncio.sleep(60), name="x")).start()

    assert execution.operation("x").status == "STARTED"
    assert (await execution.wait()).status == "SUCCEEDED"


@pytest.mark.parametrize(("value", "payload"), [("a", '"a"'), (42, "42"), (None, "null"), ({"a": [1]}, '{"a":[1]}')])
@pytest.mark.parametrize("method", ["step", "run_in_child_context"])
async def test_json_values_are_stored_as_plain_json(method, value, payload):
    assert (await run(lambda ctx: getattr(ctx, method)(lambda *_: value))).operations[0].payload == payload
