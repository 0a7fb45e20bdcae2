"""A plugin chooses the trace header for what an execution calls."""

import pytest

from durable_execution import durable_execution
from durable_execution.plugins import Plugin
from durable_execution.protocol import trace_header
from durable_execution.testing import LocalRunner

HEADER = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"


class Giving(Plugin):
    def __init__(self, header):
        self.header, self.asked = header, 0

    def trace_header_for(self, info):
        self.asked += 1
        return self.header


async def received_by_a_grandchild(*plugins):
    received = []

    class Receiving(Plugin):
        def on_invocation_start(self, info):
            received.append((info.trace_header, info.input))

    def calling(function, plugins):
        async def workflow(event, ctx):
            return function and await ctx.invoke(f"{function}:live", {"a": 1})

        return durable_execution(workflow, plugins=plugins)

    functions = {"child": calling("grandchild", []), "grandchild": calling(None, [Receiving()])}
    assert (await LocalRunner(calling("child", plugins), functions).run()).status == "SUCCEEDED"
    return received


async def test_the_first_header_given_is_passed_on_beside_the_payload_and_inherited():
    plugins = Giving(None), Giving(HEADER), Giving("unused")

    assert await received_by_a_grandchild(*plugins) == [(HEADER, '{"a":1}')]
    assert [plugin.asked for plugin in plugins] == [1, 1, 0]


@pytest.mark.parametrize("bad", [7, "", "Parent=53995c3f42cd8ad8", HEADER + "\n", HEADER + ";" * 8192])
async def test_a_header_that_cannot_be_sent_is_logged_and_left_out(bad, capsys):
    assert await received_by_a_grandchild(Giving(bad)) == [(None, '{"a":1}')]
    assert "Giving.trace_header_for raised" in capsys.readouterr().out


def test_lambdas_loop_detection_survives_a_new_header():
    assert trace_header.to_send(HEADER, "Root=1-abc;Lineage=1:a87bd80c:0") == f"{HEADER};Lineage=1:a87bd80c:0"


def test_a_header_is_read_as_it_is_written():
    assert str(trace_header.read(f"Self=1-67891234-12456789abcdef012345678; {HEADER}")) == HEADER
    assert [trace_header.read(text) for text in (None, "Root=1-abc", f"Root=1-{'0' * 8}-{'0' * 24}")] == [None] * 3


def test_an_async_hook_is_refused():
    class Slow(Plugin):
        async def trace_header_for(self, info):
            return HEADER

    with pytest.raises(TypeError, match="must be a plain function"):
        durable_execution(plugins=[Slow()])
