"""The chat agent of template.yaml, on the virtual clock."""

import pytest

from durable_execution.testing import LocalRunner


@pytest.fixture
def chat(kit):
    from integration_functions.workflows.chat import chat

    return chat


async def test_the_demo_runs(kit, capsys):
    from integration_functions.chat_demo import main

    await main()

    printed = capsys.readouterr().out
    assert "\nB-2 is refunded.\n" in printed
    assert printed.endswith("3 turns in 2 executions.\n")


async def test_a_chat_ends_when_it_is_left_alone(chat):
    execution = await LocalRunner(chat, strict=True).run({})

    assert (execution.result.state, execution.elapsed.days) == ("ended", 30)
