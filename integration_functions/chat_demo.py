"""`make chat`: a conversation with the chat agent, on the virtual clock and a scripted model."""

import asyncio
from datetime import timedelta

from durable_execution.testing import LocalRunner

from .workflows.chat import Chat, Leave, Say, chat


async def main() -> None:
    execution = await LocalRunner(chat, strict=True).start(Chat(turns_per_execution=2))
    for text in ("Where are A-1 and B-2?", "And B-2 again?"):
        print(f"> {text}\n{await execution.ask(Say(text))}")

    await execution.send(request := Say("Please refund it."), id="refund")
    approval = await execution.callback("support.approval")
    print(f"> {request.text}\n(The chat is {execution.published['state']}. A manager approves after three days.)")
    await execution.advance(timedelta(days=3))
    await approval.succeed({"approvals": {"refund-B-2": True}})
    print(await execution.ask(request, id="refund"))

    await execution.send(Leave("Thanks"))
    await execution.wait()
    print(f"\n{execution.timeline}\n")
    print(f"{execution.published['turns']} turns in {len(execution.chain)} executions.")


if __name__ == "__main__":
    asyncio.run(main())
