"""Warnings are errors in this suite, so a test that expects none only has to run its workflow."""

import asyncio
import cProfile
import gc
import http.client
import http.server
import importlib
import linecache
import logging
import os
import platform
import random
import secrets
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
import warnings
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from random import choice as pick
from time import time as seconds

import pydantic
import pytest
import urllib3

import durable_execution as package
from durable_execution import Completion, DeterminismWarning, durable_execution
from durable_execution.plugins import Plugin
from durable_execution.runtime.host import HOST_ATTRIBUTE
from durable_execution.testing import LocalRunner, WorkflowStuckError, explore, replay


class Moment(datetime):
    pass


@dataclass
class Order:
    id: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass
class Stamp:
    at: datetime = field(default_factory=datetime.now)


class Ticket(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)


def nothing(*_):
    return None


def workflow_that_calls(action):
    @durable_execution
    async def handler(event, ctx):
        action()
        await ctx.wait(60)
        return "done"

    return handler


async def warnings_of(handler, **options):
    with pytest.warns(DeterminismWarning) as caught:
        execution = await LocalRunner(handler, **options).run()
    assert execution.status == "SUCCEEDED", execution.error
    assert [(each.filename, each.lineno) for each in caught] == [(w.message.file, w.message.line) for w in caught]
    return [each.message for each in caught]


async def assert_quiet(handler):
    execution = await LocalRunner(handler, strict=True).run()
    assert execution.status == "SUCCEEDED", execution.error
    gc.collect()  # Python warns of a coroutine when it is freed
    return execution


def source_of(warning):
    return linecache.getline(warning.file, warning.line).strip()


@pytest.fixture
def port():
    class Empty(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        log_message = nothing

        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Empty) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server.server_port
        server.shutdown()
        thread.join()


HAZARDS = [
    (lambda: time.time(), "time.time()", "ctx.now()"),
    (lambda: seconds(), "time.time()", "ctx.now()"),
    (lambda: time.time_ns(), "time.time_ns()", "ctx.now()"),
    (lambda: time.localtime(), "time.localtime()", "ctx.now()"),
    (lambda: time.gmtime(), "time.gmtime()", "ctx.now()"),
    (lambda: time.ctime(), "time.ctime()", "ctx.now()"),
    (lambda: time.strftime("%Y"), "time.strftime()", "ctx.now()"),
    (lambda: datetime.now(UTC), "datetime.now()", "ctx.now()"),
    (lambda: datetime.now(tz=UTC), "datetime.now()", "ctx.now()"),
    (lambda: datetime.today(), "datetime.today()", "ctx.now()"),
    (lambda: date.today(), "date.today()", "ctx.now()"),
    (lambda: Moment.now(), "Moment.now()", "ctx.now()"),
    (lambda: Stamp(), "datetime.now()", "ctx.now()"),
    (lambda: time.sleep(0), "time.sleep()", "await asyncio.sleep()"),
    (lambda: random.random(), "random.random()", "ctx.random()"),
    (lambda: random.getrandbits(8), "random.getrandbits()", "ctx.random()"),
    (lambda: random.randint(1, 6), "random.randint()", "ctx.random()"),
    (lambda: random.shuffle([1, 2]), "random.shuffle()", "ctx.random()"),
    (lambda: pick("ab"), "random.choice()", "ctx.random()"),
    (lambda: random.Random(), "no seed", "random.Random(ctx.random())"),
    (lambda: random.Random(1).seed(), "no seed", "random.Random(ctx.random())"),
    (lambda: random.SystemRandom().random(), "system's random source", "in a step"),
    (lambda: secrets.token_hex(), "system's random source", "in a step"),
    (lambda: secrets.choice("ab"), "system's random source", "in a step"),
    (lambda: os.urandom(4), "system's random source", "in a step"),
    (lambda: uuid.uuid1(), "uuid.uuid1()", "ctx.uuid4()"),
    (lambda: uuid.uuid4(), "uuid.uuid4()", "ctx.uuid4()"),
    (lambda: partial(uuid.uuid4)(), "uuid.uuid4()", "ctx.uuid4()"),
    (lambda: Order(), "uuid.uuid4()", "ctx.uuid4()"),
    (lambda: Ticket(), "uuid.uuid4()", "ctx.uuid4()"),
    (lambda: subprocess.run(["true"]), "starts a process", "into a step"),
    (lambda: os.system("true"), "starts a process", "into a step"),
    (lambda: socket.getaddrinfo("127.0.0.1", 80), "blocking network call", "into a step"),
]
if sys.version_info >= (3, 14):
    HAZARDS += [
        (lambda: uuid.uuid6(), "uuid.uuid6()", "ctx.uuid4()"),
        (lambda: uuid.uuid7(), "uuid.uuid7()", "ctx.uuid4()"),
    ]


@pytest.mark.parametrize(("action", "what", "fix"), HAZARDS)
async def test_a_hazard_is_reported_once_with_its_line_and_replacement(action, what, fix):
    action()  # a line that first ran outside workflow code is still watched

    [warning] = await warnings_of(workflow_that_calls(action))

    assert (warning.file, warning.line) == (__file__, action.__code__.co_firstlineno)
    assert str(warning).startswith(f"{__file__}:{warning.line}: ")
    assert what in str(warning)
    assert fix in str(warning)


@pytest.mark.filterwarnings("ignore:datetime.datetime.utcnow")
async def test_utcnow_is_reported():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DeterminismWarning)
        await LocalRunner(workflow_that_calls(lambda: datetime.utcnow())).run()

    assert ["datetime.utcnow()" in str(each.message) for each in caught] == [True]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a profile function is not told of Cython's calls")
async def test_numpys_global_generator_is_reported_and_a_seeded_one_is_not():
    numpy_random = importlib.import_module("numpy.random")

    def draw():
        numpy_random.default_rng(1).random()
        numpy_random.RandomState(1).rand()
        numpy_random.rand()

    [warning] = await warnings_of(workflow_that_calls(draw))

    assert source_of(warning) == "numpy_random.rand()"


async def test_helpers_child_contexts_and_tasks_are_workflow_code():
    def helper():
        return time.time()

    async def child(ctx, token):
        return random.random()

    async def task():
        return uuid.uuid4()

    @durable_execution
    async def handler(event, ctx):
        helper()
        await ctx.run_in_child_context(child)
        await asyncio.create_task(task())

    found = await warnings_of(handler)

    assert [*map(source_of, found)] == ["return time.time()", "return random.random()", "return uuid.uuid4()"]


async def test_a_request_is_blamed_once_on_the_line_that_called_the_library(port):
    def fetch():
        urllib.request.urlopen(f"http://127.0.0.1:{port}").close()

    [warning] = await warnings_of(workflow_that_calls(fetch))

    assert source_of(warning).startswith("urllib.request.urlopen(")
    assert "blocking network call" in str(warning)


async def test_a_request_on_a_connection_that_is_already_open_is_reported(port):
    def fetch():
        pool.request("GET", "/")

    with urllib3.HTTPConnectionPool("127.0.0.1", port) as pool:
        fetch()
        [warning] = await warnings_of(workflow_that_calls(fetch))

    assert (source_of(warning), pool.num_connections) == ('pool.request("GET", "/")', 1)


async def test_only_a_socket_that_blocks_is_reported(port):
    def connect():
        with socket.socket() as prompt, socket.socket(type=socket.SOCK_DGRAM) as datagram, socket.socket() as blocking:
            prompt.setblocking(False)
            prompt.connect_ex(("127.0.0.1", port))
            datagram.connect(("127.0.0.1", port))
            blocking.connect(("127.0.0.1", port))

    [warning] = await warnings_of(workflow_that_calls(connect))

    assert source_of(warning).startswith("blocking.connect(")


async def test_repeatable_values_and_measurements_are_quiet():
    @durable_execution
    async def handler(event, ctx):
        for generator in random.Random(42), random.Random(0), random.Random(ctx.random()):
            generator.random(), generator.choice("ab"), generator.seed(7)
        uuid.uuid5(ctx.uuid4(), "name"), uuid.uuid3(uuid.NAMESPACE_DNS, "name")
        time.localtime(0), time.ctime(0), time.strftime("%Y", time.gmtime(ctx.now().timestamp()))
        time.monotonic(), time.perf_counter(), datetime.fromtimestamp(0, UTC), secrets.compare_digest("a", "a")
        Order(ctx.uuid4()), Ticket(id=ctx.uuid4())
        await asyncio.sleep(60)

    await assert_quiet(handler)


async def test_bodies_policies_threads_finalizers_and_plugins_are_not_workflow_code(port):
    callers = set()

    def misbehave(caller):
        time.time(), random.random(), uuid.uuid4()
        socket.create_connection(("127.0.0.1", port)).close()
        callers.add(caller)

    class Observer(Plugin):
        def on_operation_start(self, info):
            misbehave("plugin")

    class Resource:
        def __del__(self):
            misbehave("finalizer")

    async def flaky(step, token):
        misbehave("async body")
        if step.attempt == 1:
            raise ConnectionError

    @durable_execution(plugins=[Observer()])
    async def handler(event, ctx):
        Resource()
        await ctx.step(flaky, retry=lambda error, attempt: misbehave("policy") or 1)
        await ctx.step(lambda step, token: misbehave("blocking body"))
        await asyncio.to_thread(misbehave, "thread")

    await assert_quiet(handler)

    assert callers == {"plugin", "finalizer", "async body", "policy", "blocking body", "thread"}


async def test_logging_is_quiet_even_through_the_users_own_handler(port):
    shipped = []

    class Shipper(logging.Handler):
        def emit(self, record):
            shipped.append((datetime.now(UTC), uuid.uuid4()))
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/")
                connection.getresponse().close()

    logger = logging.Logger("shop")
    logger.addHandler(Shipper())

    @durable_execution
    async def handler(event, ctx):
        logger.warning("by the standard library")
        ctx.logger.warning("by the SDK")

    await assert_quiet(handler)

    assert len(shipped) == 1


async def test_what_a_module_does_as_it_is_imported_is_quiet(tmp_path, monkeypatch):
    source = "import os, time, uuid\nLOADED = time.time(), uuid.uuid4(), os.system('true')"
    (tmp_path / "lazily_loaded.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    await assert_quiet(workflow_that_calls(lambda: __import__("lazily_loaded")))

    assert sys.modules.pop("lazily_loaded").LOADED


async def test_pydantic_and_the_standard_librarys_own_uses_are_quiet():
    @durable_execution
    async def handler(event: Ticket, ctx):
        class Line(pydantic.BaseModel):
            at: datetime

        platform.uname_result("", "", "", "", "").processor  # noqa: B018  # it starts a process
        urllib3.encode_multipart_formdata({"its boundary": "is random"})
        return Line(at=ctx.now()).model_dump_json()

    assert (await LocalRunner(handler, strict=True).run({"id": str(uuid.uuid4())})).status == "SUCCEEDED"


@pytest.mark.parametrize("library", ["httpx", "openai"])
async def test_making_a_client_is_quiet(library):
    module = importlib.import_module(library)
    make = module.AsyncClient if library == "httpx" else partial(module.AsyncOpenAI, api_key="none")

    @durable_execution
    async def handler(event, ctx):
        async with make(base_url="http://127.0.0.1:9"):
            await ctx.step(nothing)

    await assert_quiet(handler)


async def test_an_installed_package_is_a_library_until_it_holds_the_handler(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages" / "installed_shop"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("import time\ndef stamp():\n    return time.time()")
    (folder / "flow.py").write_text(
        "from durable_execution import durable_execution\nfrom . import stamp\n"
        "@durable_execution\nasync def handler(event, ctx):\n    stamp()"
    )
    monkeypatch.syspath_prepend(folder.parent)
    flow = importlib.import_module("installed_shop.flow")
    try:
        await assert_quiet(workflow_that_calls(flow.stamp))
        [warning] = await warnings_of(flow.handler)
    finally:
        del sys.modules["installed_shop"], sys.modules["installed_shop.flow"]

    assert (warning.file, warning.line) == (str(folder / "__init__.py"), 3)


OPERATIONS = {
    "ctx.step()": lambda ctx: ctx.step(nothing),
    "ctx.wait()": lambda ctx: ctx.wait(1),
    "ctx.wait_until()": lambda ctx: ctx.wait_until(ctx.now()),
    "ctx.create_callback()": lambda ctx: ctx.create_callback(),
    "ctx.wait_for_callback()": lambda ctx: ctx.wait_for_callback(nothing),
    "ctx.wait_for_condition()": lambda ctx: ctx.wait_for_condition(nothing),
    "ctx.run_in_child_context()": lambda ctx: ctx.run_in_child_context(nothing),
    "ctx.invoke()": lambda ctx: ctx.invoke("other"),
    "ctx.map()": lambda ctx: ctx.map([1], nothing),
    "ctx.parallel()": lambda ctx: ctx.parallel([nothing]),
}


@pytest.mark.parametrize("call", OPERATIONS)
async def test_a_forgotten_await_is_reported_once(call):
    @durable_execution
    async def handler(event, ctx):
        OPERATIONS[call](ctx)
        await ctx.wait(60)

    [warning] = await warnings_of(handler)
    gc.collect()

    assert warning.line == OPERATIONS[call].__code__.co_firstlineno
    assert f"{call} was never awaited" in str(warning)
    assert "Write `await`" in str(warning)


async def test_an_operation_that_is_still_held_when_the_handler_returns_is_reported():
    held = []

    @durable_execution
    async def handler(event, ctx):
        held.append(ctx.step(nothing))

    [warning] = await warnings_of(handler)

    assert source_of(warning) == "held.append(ctx.step(nothing))"


async def test_an_operation_that_is_awaited_after_a_suspension_is_quiet():
    @durable_execution
    async def handler(event, ctx):
        later = ctx.step(lambda step, token: "ran")
        await ctx.wait(60)
        return await later

    execution = await assert_quiet(handler)

    assert (execution.result, execution.invocations) == ("ran", 2)


async def test_operations_that_are_cancelled_before_they_start_are_quiet():
    async def branch(ctx, token):
        return await ctx.step(nothing)

    async def start_another(ctx):
        await asyncio.sleep(0)
        asyncio.create_task(ctx.step(nothing))  # noqa: RUF006

    @durable_execution
    async def handler(event, ctx):
        task = asyncio.create_task(ctx.step(nothing))
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await ctx.parallel([branch] * 3, max_concurrency=1, completion=Completion(min_successful=1))
        asyncio.create_task(start_another(ctx))  # noqa: RUF006
        await asyncio.sleep(0)  # the handler ends before the last step's task has had a turn

    await assert_quiet(handler)


reads_the_clock = workflow_that_calls(lambda: time.time())


async def test_a_runner_warns_once_and_another_runner_again():
    runner = LocalRunner(reads_the_clock)
    with pytest.warns(DeterminismWarning) as caught:
        execution = await runner.start()
    await execution.wait()
    await runner.run()

    assert len(caught) == len(await warnings_of(reads_the_clock)) == 1


async def test_a_warning_that_is_an_error_reaches_the_test_and_not_the_workflow():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60)
        time.time()
        return "done"

    execution = await LocalRunner(handler).start()
    with pytest.raises(DeterminismWarning):
        await execution.advance(120)

    assert execution.result == "done"


async def test_a_stuck_workflow_still_warns():
    @durable_execution
    async def handler(event, ctx):
        callback = await ctx.create_callback()
        callback.result()
        await callback.result()

    with pytest.warns(DeterminismWarning, match="callback.result.. was never"), pytest.raises(WorkflowStuckError):
        await LocalRunner(handler).run()


async def test_an_invoked_workflow_is_watched_and_a_plain_function_is_not():
    @durable_execution
    async def handler(event, ctx):
        await ctx.invoke("plain")
        await ctx.invoke("durable:live")

    functions = {"plain": lambda event, context: random.random(), "durable": reads_the_clock}
    [warning] = await warnings_of(handler, functions=functions)

    assert "time.time()" in str(warning)


async def test_what_the_runtime_notices_takes_the_same_way():
    @durable_execution
    async def handler(event, ctx):
        getattr(ctx.lambda_context, HOST_ATTRIBUTE).warn(DeterminismWarning("It changed.", file="app.py", line=7))
        await ctx.wait(60)

    assert [*map(str, await warnings_of(handler))] == ["app.py:7: It changed."]


@pytest.mark.parametrize("mistake", [lambda ctx: uuid.uuid4(), lambda ctx: ctx.wait(1)])
async def test_a_strict_runner_fails_each_execution_before_its_next_step(mistake):
    ran = []

    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60)
        with suppress(Exception):
            mistake(ctx)
        await ctx.step(lambda step, token: ran.append("step"))

    runner = LocalRunner(handler, strict=True)
    for _ in range(2):
        execution = await runner.start()
        with pytest.raises(DeterminismWarning) as raised:
            await execution.wait()

        assert raised.value.line == mistake.__code__.co_firstlineno
        assert (execution.status, execution.error.message, ran) == ("FAILED", str(raised.value), [])


async def test_a_strict_runner_fails_an_execution_whose_last_await_is_forgotten():
    @durable_execution
    async def handler(event, ctx):
        await ctx.wait(60)
        ctx.step(nothing)

    execution = await LocalRunner(handler, strict=True).start()
    with pytest.raises(DeterminismWarning, match="never awaited"):
        await execution.wait()

    assert (execution.status, execution.error.type) == ("FAILED", "DeterminismWarning")


async def test_explore_makes_a_finding_of_each_warning():
    report = await explore(reads_the_clock, timings=2)

    [finding] = report.warnings
    assert (report.ok, report.differing, report.ran_twice, finding.seed) == (False, (), (), 0)
    assert "time.time()" in finding.message
    assert finding.message in str(report)


async def test_replay_reports_warnings_and_still_passes():
    history = (await LocalRunner(workflow_that_calls(nothing)).run()).history

    with pytest.warns(DeterminismWarning, match="ctx.now") as caught:
        report = await replay(reads_the_clock, history)

    assert report.ok
    assert report.warnings == (caught[0].message,)


async def test_the_guard_watches_again_after_an_interrupted_body():
    threads = []

    def body(step, token):
        threads.append(threading.current_thread())
        while True:
            time.sleep(0.001)

    @durable_execution
    async def handler(event, ctx):
        with suppress(Exception):
            await ctx.step(body, interrupt=True, timeout=0.05, retry=lambda error, attempt: None)

    await assert_quiet(handler)
    for thread in threads:
        thread.join()

    assert len(await warnings_of(reads_the_clock)) == 1


async def test_a_profiler_is_left_running():
    profiler = cProfile.Profile()

    @durable_execution
    async def handler(event, ctx):
        profiler.enable()
        await ctx.step(lambda step, token: None)
        nothing()
        profiler.disable()

    await assert_quiet(handler)

    assert nothing.__code__ in [entry.code for entry in profiler.getstats()]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
@pytest.mark.parametrize("taken", [[4], range(6)])
def test_the_guard_works_when_other_tools_have_the_ids(taken):
    script = (
        "import asyncio, sys, time\n"
        "from durable_execution import durable_execution, testing\n"
        f"for tool in {taken}: sys.monitoring.use_tool_id(tool, 'other')\n"
        "@durable_execution\n"
        "async def handler(event, ctx): time.time()\n"
        "print(asyncio.run(testing.LocalRunner(handler).run()).status)"
    )
    root = Path(package.__file__).parent.parent

    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=60)

    assert done.stdout == "SUCCEEDED\n"
    assert "DeterminismWarning: <string>:5: Workflow code calls time.time()" in done.stderr
