"""What plugins see of history as a whole, of contexts' bodies, and of replays."""

import asyncio
import copy
import dataclasses
import pickle
from contextvars import ContextVar

from durable_execution import Branch, Completion, TerminationReason, durable_execution
from durable_execution.plugins import Plugin
from durable_execution.testing import LocalRunner

from .stories import Declined, done, eventful
from .test_hooks import plugin_calling, watch


def statuses(operations):
    return {each.name: each.status for each in operations.values()}


async def step_wait_step(event, ctx):
    await ctx.step(done, name="before")
    await ctx.wait(60, name="pause")
    await ctx.step(done, name="after")


async def test_each_view_of_history_stays_as_it_was_at_its_hook():
    seen = await watch(step_wait_step)
    first, second = seen.of("invocation_start")

    assert (len(first.operations), len(first.updated_operations)) == (0, 0)
    assert statuses(second.operations) == {"before": "SUCCEEDED", "pause": "SUCCEEDED"}
    assert statuses(second.updated_operations) == {"pause": "SUCCEEDED"}
    suspended, finished = (end.operations for end in seen.of("invocation_end"))
    assert statuses(suspended) == {"before": "SUCCEEDED", "pause": "STARTED"}
    assert [key for key in finished if key not in second.operations] == [seen.of("operation_end", "after")[0].id]
    assert [len(change.all_operations) for change in seen.of("state_change")] == [1, 2, 2, 3]


async def test_a_change_shows_the_status_that_an_operation_had_then():
    seen = await watch(eventful)

    pairs = [(each, change.all_operations[each.id]) for change in seen.of("state_change") for each in change.operations]
    assert [each.status for each, _ in pairs] == [each.status for _, each in pairs]
    assert {each.status for each, _ in pairs if each.name == "flaky"} >= {"PENDING", "SUCCEEDED"}


async def test_what_hooks_are_told_can_still_be_hashed_copied_and_pickled():
    info = (await watch(step_wait_step)).of("invocation_start")[1]

    assert info in {info}
    assert copy.deepcopy(info.operations) is info.operations
    assert dataclasses.asdict(dataclasses.replace(info, lambda_context=None))["is_first"] is False
    object.__setattr__(info, "lambda_context", None)  # the runner's own cannot be pickled
    assert statuses(pickle.loads(pickle.dumps(info)).operations) == statuses(info.operations)


async def test_a_plugin_that_skips_finished_operations_hears_of_each_once_and_others_as_before():
    heard, usual = [], []
    skipping = plugin_calling(lambda hook, info: heard.append((hook, info.name)) if "operation" in hook else None)
    skipping.skips_finished_operations = True
    other = plugin_calling(lambda hook, info: usual.append(info.name) if hook == "operation_end" else None)

    await LocalRunner(durable_execution(step_wait_step, plugins=[skipping, other])).run()

    assert heard == [(f"operation_{edge}", name) for name in ("before", "pause", "after") for edge in ("start", "end")]
    assert usual == ["before", "before", "pause", "after"]


async def test_each_run_of_a_contexts_body_is_reported():
    async def workflow(event, ctx):
        await ctx.run_in_child_context(lambda child, token: child.wait(60), name="it")
        await ctx.wait(60)

    seen = await watch(workflow)

    assert [info.is_replaying_children for info in seen.of("context_start")] == [False, True]
    assert [(info.outcome, info.cancel_reason) for info in seen.of("context_end")] == [
        ("CANCELLED", TerminationReason.WAIT_SCHEDULED),
        ("SUCCEEDED", None),
    ]


async def test_a_branch_that_fails_and_one_that_is_cancelled_are_told_apart():
    async def refuse(ctx, token):
        await ctx.step(done)
        raise Declined("no")

    async def workflow(event, ctx):
        branches = [Branch(refuse), Branch(lambda child, token: child.wait(60), name="slow")]
        await ctx.parallel(branches, name="all", completion=Completion(tolerated_failures=0))

    failed, cancelled, batch = (await watch(workflow)).of("context_end")

    assert (failed.outcome, type(failed.error), failed.operation.parent_id) == ("FAILED", Declined, batch.operation.id)
    assert (cancelled.outcome, cancelled.error) == ("CANCELLED", None)
    assert cancelled.cancel_reason.startswith("the batch ended")
    assert batch.outcome == "SUCCEEDED"


async def test_a_context_hook_sets_variables_for_its_body_alone_and_takes_no_position():
    where, tokens, resets, tasks = ContextVar("where", default="top"), [], [], []

    class Marker(Plugin):
        def on_context_start(self, info):
            tokens.append(where.set(info.operation.name))
            tasks.append(asyncio.ensure_future(asyncio.sleep(0.5)))

        def on_context_end(self, info):
            where.reset(tokens.pop())
            resets.append(where.get())

    async def inside(ctx, token):
        await asyncio.sleep(1)
        return await ctx.step(lambda *_: where.get())

    async def workflow(event, ctx):
        return [await ctx.run_in_child_context(inside, name="child"), where.get()]

    execution = await LocalRunner(durable_execution(workflow, plugins=[Marker()])).run()
    plain = await LocalRunner(durable_execution(workflow)).run()

    assert (execution.result, set(resets)) == (["child", "top"], {"top"})
    assert [each.id for each in execution.operations] == [each.id for each in plain.operations]
