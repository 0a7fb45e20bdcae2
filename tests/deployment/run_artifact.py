"""Runs a handler from what `sam build` made. `make package` runs it with `-I -S`, so nothing else can be imported."""

import asyncio
import importlib
import pkgutil
import sys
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
    }
    for module in (boto3, pydantic_core, workflows, durable_execution):
        assert Path(module.__file__).is_relative_to(build), module

    execution = asyncio.run(LocalRunner(topics["workflows.cancellation"].race_losers).run())

    assert execution.result == {"far": "CANCELLED", "near": "SUCCEEDED"}, execution.timeline
    print(f"The built function gave {execution.result} in {execution.invocations} invocations.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
