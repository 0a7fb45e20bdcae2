"""pydantic-ai's approvals as callbacks."""

from datetime import timedelta

import pytest


@pytest.fixture
def shop(kit):
    class Shop:
        def __init__(self):
            self.ids, self.refunds, self.approves_at_once = [], [], False
            approvals = kit.HandleDeferredToolCalls(self.ask, name="approval", timeout=timedelta(days=3))
            refund = kit.Tool(self.refund, requires_approval=True)
            self.runner = kit.runner(kit.agent(kit.scripted([]), refund, capabilities=[approvals]))

        async def refund(self, word: str) -> str:
            self.refunds.append(word)
            return "done"

        def ask(self, ctx, requests, callback_id):
            self.ids.append(callback_id)
            return requests.build_results(approve_all=True) if self.approves_at_once else None

    return Shop()


async def test_the_handler_gets_the_callbacks_id_once_and_each_call_has_its_own_answer(shop):
    execution = await shop.runner.start("refund:a refund:b")
    callback = await execution.callback("a.approval")
    await callback.succeed({"approvals": {"call_0": False, "call_1": True}})
    await execution.wait()

    assert (shop.ids, shop.refunds) == ([callback.id], ["b"])
    assert execution.result == "re: The tool call was denied. done"


async def test_an_answer_at_once_needs_no_wait(shop):
    shop.approves_at_once = True

    execution = await shop.runner.run("refund:a")

    assert (execution.result, execution.elapsed.days, len(shop.ids)) == ("re: done", 0, 1)


async def test_the_timeout_denies_the_call(shop):
    execution = await shop.runner.run("refund:a")

    assert (shop.refunds, execution.elapsed.days) == ([], 3)
    assert "No answer came within 3 days" in execution.result


async def test_a_failed_callback_denies_the_call_with_its_message(shop):
    execution = await shop.runner.start("refund:a")
    await (await execution.callback()).fail("Ask the manager")
    await execution.wait()

    assert (shop.refunds, "Ask the manager" in execution.result) == ([], True)


@pytest.mark.parametrize(
    ("answer", "error"),
    [("yes", "SerializationError"), ({"approvals": {"other": True}}, "UserError"), ("true", "UserError")],
)
async def test_an_answer_that_does_not_fit_approves_nothing(answer, error, shop):
    shop.runner.mock_callback("a.approval", answer)

    execution = await shop.runner.run("refund:a")

    assert (shop.refunds, execution.error.type) == ([], error)
