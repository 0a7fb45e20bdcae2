"""`name_callback_parts` stores names inside a `wait_for_callback`, and changes nothing else."""

import pytest

from durable_execution import Retry, durable_execution
from durable_execution.testing import LocalRunner


def submit(callback_id, step, token):
    if step.attempt == 1:
        raise ConnectionError("later")


async def workflow(event, ctx):
    return await ctx.wait_for_callback(submit, name="approval", retry=Retry(attempts=2, delay=10))


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("first", [False, True])
async def test_the_first_invocation_decides_the_names_and_the_option_may_then_change(first, later):
    options = [first]

    def handler(event, context):
        return durable_execution(workflow, name_callback_parts=options.pop() if options else later)(event, context)

    vars(handler).update(vars(durable_execution(workflow)))
    runner = LocalRunner(handler)
    runner.mock_callback("approval", "yes")
    execution = await runner.run()

    assert execution.result == "yes"
    parts = ["approval-callback", "approval-submitter"] if first else [None, None]
    assert [each.name for each in execution.operations] == ["approval", *parts]
