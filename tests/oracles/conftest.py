from concurrent.futures import ThreadPoolExecutor

import pytest

from durable_execution.client import DurableClient
from tests.oracles.cases import ANSWER, CASES, CONTROL, TARGETS, VARIABLES
from tests.oracles.emulator import Emulator
from tests.serving.harness import PATIENCE_SECONDS


def _play(emulator, arn, case):
    if case.answer:
        assert emulator.run(arn).suspended.wait(PATIENCE_SECONDS)
        opened = next(event for event in emulator.history(arn) if event["EventType"] == "CallbackStarted")
        # DurableClient.cancel would answer the same callback, but refuses the emulator's ARNs, which are not Lambda's.
        client = DurableClient(emulator.client)
        send = client.fail_callback if case.answer == "fail" else client.succeed_callback
        send(opened["CallbackStartedDetails"]["CallbackId"], ANSWER)
    return emulator.finish(arn)


@pytest.fixture(scope="session")
def run_of():
    """Runs every case at once, since the emulator takes real time, and gives each one's `Run` by name."""
    cases = CASES | CONTROL
    functions = TARGETS | {name: case.handler for name, case in cases.items()}
    meddlers = {name: case.meddler for name, case in cases.items()}
    with Emulator(functions, meddlers).running(VARIABLES) as emulator, ThreadPoolExecutor(len(cases)) as pool:
        runs = {
            name: pool.submit(_play, emulator, emulator.start(name, case.payload), case) for name, case in cases.items()
        }
    return lambda name: runs[name].result()
