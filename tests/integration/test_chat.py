"""The chat agent. Its messages are dicts here, so that collecting this file does not import its library."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.starts("Chat:live", {"turns_per_execution": 1})
async def test_a_chat_remembers_across_a_hand_over_and_waits_for_an_approval(execution):
    assert await execution.ask({"text": "Where are A-1 and B-2?"}) == "A-1 has shipped. B-2 has shipped."

    await execution.send({"text": "Refund them."}, id="refund")
    approval = await execution.callback("support.approval")
    assert (execution.published["state"], len(execution.chain)) == ("answering", 2)
    await approval.succeed({"approvals": {"refund-A-1": True, "refund-B-2": False}})

    assert await execution.ask({"text": "Refund them."}, id="refund") == "A-1 is refunded. The tool call was denied."
    await execution.send({"reason": "Thanks"})
    await execution.wait()
    assert (execution.result["turns"], execution.published["state"]) == (2, "ended")
