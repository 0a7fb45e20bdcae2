"""Runs the suite on `serve`, or with `--stack NAME` on deployed functions.

Time is real here. So a test names its function with `@pytest.mark.starts`, and a module's executions all start at once.
"""

import asyncio
from contextlib import AsyncExitStack, closing

import boto3
import pytest
import pytest_asyncio
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from durable_execution.local.serving.template import load_template
from tests.integration.stacks import TEMPLATE, Stack, deployed_names
from tests.serving.harness import Server


def pytest_addoption(parser):
    parser.addoption("--stack", metavar="NAME", help="run tests/integration on this stack, with your AWS settings")


def pytest_configure(config):
    config.addinivalue_line("markers", "starts(logical_id, payload=None): the test's `execution`")


@pytest.fixture(autouse=True)
def no_real_aws(request):
    if request.config.getoption("stack") is None:
        request.getfixturevalue("no_real_aws")


@pytest.fixture(scope="session")
def stack(request):
    name = request.config.getoption("stack")
    if name is None:
        with Server("--template", TEMPLATE, "--max-workers", 40) as server:
            yield Stack(server.client(), server.client("logs"), {name: name for name in load_template(TEMPLATE)})
        # The server enforces no grants, so this is what shows that the template has those that the tests used.
        assert [line for line in server.output().splitlines() if line.startswith("Warning: ")] == []
        return
    try:
        session = boto3.Session()
        with closing(session.client("cloudformation")) as cloudformation:
            names = deployed_names(cloudformation, name)
    except (BotoCoreError, ClientError) as error:
        pytest.exit(f"Cannot read the stack {name!r}. Check its name, AWS_PROFILE and AWS_DEFAULT_REGION. {error}", 4)
    config = Config(max_pool_connections=64, retries={"mode": "standard"})
    with closing(session.client("lambda", config=config)) as functions, closing(session.client("logs")) as logs:
        yield Stack(functions, logs, names)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def starting(request, stack):
    """A task for each selected test of the module, so that a start that fails only fails its own test."""

    async def start(logical_id, payload=None):
        runner = await runners.enter_async_context(stack.runner(logical_id))
        return await runner.start(payload)

    async with AsyncExitStack() as runners:
        tasks = {
            test: asyncio.create_task(start(*marker.args))
            for test in request.session.items
            if test.path == request.path and (marker := test.get_closest_marker("starts"))
        }
        yield tasks
        await asyncio.gather(*tasks.values(), return_exceptions=True)


@pytest_asyncio.fixture(loop_scope="module")
async def execution(request, starting):
    """The test's execution, once it has ended or is waiting."""
    return await starting[request.node]


@pytest_asyncio.fixture(loop_scope="module")
async def ended(execution):
    """The same, once it has ended."""
    return await execution.wait()
