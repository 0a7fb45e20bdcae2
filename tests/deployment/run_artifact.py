"""Runs a handler from what `sam build` made. `make package` runs it with `-I -S`, so nothing else can be imported."""

import asyncio
import importlib.util
import pkgutil
import sys
import warnings
from pathlib import Path


def main(build):
    sys.path[:0] = [str(build / "CancelRaceLosers"), str(build / "SdkLayer" / "python")]
    import boto3
    import pydantic_core
    import workflows

    import durable_execution
    from durable_execution.testing import LocalRunner

    topics = {
        topic.name: importlib.import_module(topic.name)
        for topic in pkgutil.walk_packages(workflows.__path__, "workflows.")
        if topic.name != "workflows.chat"
    }
    for module in (boto3, pydantic_core, workflows, durable_execution):
        assert Path(module.__file__).is_relative_to(build), module

    execution = asyncio.run(LocalRunner(topics["workflows.cancellation"].race_losers).run())

    assert execution.result == {"far": "CANCELLED", "near": "SUCCEEDED"}, execution.timeline
    print(f"The built function gave {execution.result} in {execution.invocations} invocations.")

    assert importlib.util.find_spec("pydantic_ai") is None
    sys.path.insert(1, str(build / "AgentLayer" / "python"))
    # A layer is not in site-packages, so the guard takes the library's timestamps for the workflow's own.
    warnings.filterwarnings("ignore", ".*/AgentLayer/", durable_execution.DeterminismWarning)
    chat = importlib.import_module("workflows.chat")

    async def converse():
        return await (await LocalRunner(chat.chat).start({})).ask(chat.Say("Where is A-1?"))

    reply = asyncio.run(converse())
    assert reply == "A-1 has shipped.", reply
    print(f"With its own layer, the built chat agent said {reply!r}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
