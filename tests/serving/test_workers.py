"""The worker pool treats a handler as Lambda's sandboxes do."""

import asyncio
import json
import os
import sys
import textwrap
import zipfile
from dataclasses import replace

import pytest

from durable_execution.local.serving.functions import Function
from durable_execution.local.serving.workers import WorkerPool

ENDPOINT = "http://127.0.0.1:9"
APP = """
import decimal, logging, os, socket, subprocess, sys, threading

def handler(event, context):
    return eval(event)
"""


class Bench:
    """A pool of two, and a function that evaluates the expression that it is sent."""

    def __init__(self, folder):
        (folder / "app.py").write_text(APP)
        self.function = Function("app", "app.handler", folder, timeout=30)
        self.pool = WorkerPool(ENDPOINT, 2, lambda *entry: self.log.append(entry))
        self.log = []

    @property
    def lines(self):
        return [line for _, _, line in self.log]

    async def call(self, expression, *, request_id="r1", qualifier=None, **changes):
        async with self.pool.reserve(replace(self.function, **changes)) as worker:
            return await worker.invoke(json.dumps(expression).encode(), request_id=request_id, qualifier=qualifier)

    async def value(self, expression, **options):
        outcome = await self.call(expression, **options)
        assert outcome.error is None
        return json.loads(outcome.result)

    async def pid(self, **changes):
        return await self.value("os.getpid()", **changes)


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    await bench.pool.close()


class Tether:
    """A socket that a handler and its child process hold open for as long as they live."""

    def __init__(self, port, connections):
        self._connections = connections
        child = "[sys.executable, '-c', 'import time; print(flush=True); time.sleep(60)']"
        self.hold = f"(s := socket.create_connection(('127.0.0.1', {port})), subprocess.Popen({child}, stdout=s))"

    async def held(self):
        async with asyncio.timeout(30):
            self._reader, self._writer = await self._connections.get()
            await self._reader.readline()

    async def is_released(self):
        try:
            return await asyncio.wait_for(self._reader.read(), 20) == b""
        finally:
            self._writer.close()


@pytest.fixture
async def tether():
    connections = asyncio.Queue()
    server = await asyncio.start_server(lambda *streams: connections.put_nowait(streams), "127.0.0.1")
    yield Tether(server.sockets[0].getsockname()[1], connections)
    server.close()


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_process_is_reused_even_after_an_error(bench):
    first = await bench.pid()
    error = (await bench.call("1 / 0")).error

    assert (error["ErrorType"], error["ErrorMessage"]) == ("ZeroDivisionError", "division by zero")
    assert "app.py" in error["StackTrace"][0]
    assert await bench.pid() == first != os.getpid()


async def test_calls_beyond_the_cap_wait_their_turn(bench):
    pids = await asyncio.gather(*(bench.pid() for _ in range(10)))

    assert len(set(pids)) == 2


async def test_a_full_pool_replaces_the_process_that_has_been_idle_longest(bench):
    a, b, _, c = [await bench.pid(name=name) for name in "abac"]

    assert [is_alive(pid) for pid in (a, b, c)] == [True, False, True]


async def test_a_full_pool_spares_the_process_of_an_execution_that_has_just_suspended(bench):
    suspended = await bench.value("{'Status': 'PENDING', 'pid': os.getpid()}", name="a")
    await bench.value("{'Status': 'SUCCEEDED'}", name="b")
    await bench.pid(name="c")

    assert await bench.pid(name="a") == suspended["pid"]


async def test_a_warm_process_is_kept_while_a_dead_ones_place_is_free(bench):
    warm = await bench.pid(name="a")
    await bench.call("os._exit(1)", name="b")
    await bench.pid(name="c")

    assert await bench.pid(name="a") == warm


async def test_a_call_past_its_timeout_is_killed(bench):
    outcome = await bench.call("print('stuck') or threading.Event().wait()", timeout=0.5)

    assert outcome.error["ErrorType"] == "Sandbox.Timedout"
    assert outcome.error["ErrorMessage"] == "RequestId: r1 Error: Task timed out after 0.50 seconds"
    assert await bench.value("1") == 1


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("os._exit(3)", "exit status 3"),
        ("sys.exit(4)", "exit status 4"),
        ("os._exit(0)", "without providing a reason"),
        ("os.kill(os.getpid(), 9)", "signal: killed"),
    ],
)
async def test_an_exit_is_an_error_and_loses_no_output(bench, ending, reason):
    outcome = await bench.call(f"[*map(print, range(20_000)), sys.stderr.write('last words'), {ending}]")

    assert outcome.error["ErrorType"] == "Runtime.ExitError"
    assert reason in outcome.error["ErrorMessage"]
    assert bench.lines == [*map(str, range(20_000)), "last words"]
    assert await bench.value("1") == 1


@pytest.mark.parametrize(
    ("source", "kind", "cause"),
    [
        ("import not_installed", "Runtime.ImportModuleError", "No module named 'not_installed'"),
        ("def handler(:", "Runtime.UserCodeSyntaxError", "line 1"),
        ("other = 1", "Runtime.HandlerNotFound", "'handler' missing on module 'app'"),
        ("raise KeyError('TABLE')", "KeyError", "TABLE"),
        ("raise SystemExit(2)", "Runtime.ExitError", "exit status 2"),
    ],
)
async def test_a_failed_import_is_named_and_tried_afresh(bench, tmp_path, source, kind, cause):
    (tmp_path / "app.py").write_text(source)
    error = (await bench.call("1")).error
    (tmp_path / "app.py").write_text(APP)

    assert error["ErrorType"] == kind
    assert cause in error["ErrorMessage"]
    assert await bench.value("1") == 1


async def test_a_folder_that_has_gone_is_named(bench, tmp_path):
    error = (await bench.call("1", code_dir=tmp_path / "gone")).error

    assert error["ErrorType"] == "Runtime.InvalidEntrypoint"
    assert "gone" in error["ErrorMessage"]


async def test_edited_code_is_loaded_at_the_next_call(bench, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    prices = []
    for price in (1, 2):  # the same size, and as a rule the same second, which fools Python's own cache
        (tmp_path / "prices.py").write_text(f"MUG = {price}")
        prices.append(await bench.value("__import__('prices').MUG"))

    assert prices == [1, 2]


async def test_a_module_in_an_archive_does_not_count_as_edited(bench, tmp_path):
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        archive.writestr("packed.py", "")
    first = await bench.value("sys.path.append(os.path.abspath('lib.zip')) or __import__('packed') and os.getpid()")

    assert await bench.pid() == first


async def test_results_are_marshalled_within_lambdas_limit(bench):
    assert await bench.value("[decimal.Decimal('2'), decimal.Decimal('0.5')]") == [2, 0.5]
    assert await bench.value(f"'{'x' * 6_000_000}'") == "x" * 6_000_000
    assert (await bench.call("'x' * 7_000_000")).error["ErrorType"] == "Function.ResponseSizeTooLarge"
    assert (await bench.call("{1}")).error["ErrorType"] == "Runtime.MarshalError"


async def test_the_context_describes_the_call(bench):
    fields = "context.aws_request_id, context.invoked_function_arn, context.function_version"
    request_id, arn, version, left = await bench.value(
        f"{fields}, context.get_remaining_time_in_millis()", qualifier="live"
    )

    assert (request_id, version) == ("r1", "1")
    assert arn.endswith(":function:app:live")
    assert 0 < left <= 30_000


async def test_a_handler_gets_the_servers_endpoint_and_none_of_its_identity(bench, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL_LAMBDA"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:10")
    monkeypatch.setenv("STAGE", "shell")

    seen = await bench.value("dict(os.environ)", environment={"STAGE": "template"})

    assert "private" not in seen.values()
    assert seen["AWS_ENDPOINT_URL_LAMBDA"] == ENDPOINT
    assert seen["AWS_ENDPOINT_URL_S3"] == "http://127.0.0.1:10"
    assert seen["STAGE"] == "template"


async def test_a_handler_reads_utf8_whatever_the_locale(bench):
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "GREETING": "Grüß dich"}

    assert await bench.value("os.environ['GREETING']", environment=legacy) == "Grüß dich"


async def test_a_worker_starts_without_loading_this_package(bench):
    assert {"durable_execution", "asyncio", "botocore", "yaml"}.isdisjoint(await bench.value("list(sys.modules)"))


async def test_each_line_belongs_to_the_call_that_wrote_it(bench):
    await bench.call("print('café', end='')", request_id="r1")
    await bench.call("os.write(2, b'\\xff\\r\\n')", request_id="r2")

    assert bench.log == [("app", "r1", "café"), ("app", "r2", "\ufffd")]


async def test_a_very_long_line_is_split(bench):
    await bench.call("print('x' * 300 * 1024)")

    assert bench.lines == ["x" * 256 * 1024, "x" * 44 * 1024]


async def test_the_root_logger_follows_the_log_format(bench):
    call = "logging.info('quiet'), logging.warning('%d left', 2, extra={'sku': 'mug'})"
    await bench.call(call)
    await bench.call(call, environment={"AWS_LAMBDA_LOG_FORMAT": "JSON", "AWS_LAMBDA_LOG_LEVEL": "INFO"})
    text, info, warning = bench.lines

    assert text.startswith("[WARNING]\t")
    assert text.endswith("\tr1\t2 left")
    assert json.loads(info)["message"] == "quiet"
    assert json.loads(warning).items() >= {"message": "2 left", "sku": "mug", "requestId": "r1"}.items()


async def test_cancelling_a_call_ends_its_process_and_what_that_started(bench, tether):
    call = asyncio.create_task(bench.call(f"{tether.hold}, threading.Event().wait()"))
    await tether.held()
    call.cancel()
    await asyncio.wait([call])

    assert await tether.is_released()
    assert await bench.value("1") == 1


async def test_closing_the_pool_ends_idle_processes(bench):
    pid = await bench.pid()
    await bench.pool.close()

    assert not is_alive(pid)
    with pytest.raises(RuntimeError, match="closed"):
        await bench.pid()


@pytest.mark.parametrize("then", ["1", "threading.Event().wait()", "sum(range(10**10))"])
async def test_no_process_outlives_a_killed_server(tmp_path, tether, then):
    if then.startswith("sum") and sys.platform != "linux":
        pytest.skip("only Linux ends a worker that never releases the GIL")
    (tmp_path / "app.py").write_text(APP)
    event = json.dumps(f"(globals().update(kept={tether.hold}), {then})").encode()
    script = f"""
        import asyncio
        from durable_execution.local.serving.functions import function_from_spec
        from durable_execution.local.serving.workers import WorkerPool

        async def main():
            pool = WorkerPool({ENDPOINT!r}, 1, print)
            async with pool.reserve(function_from_spec("app:handler", {str(tmp_path)!r})) as worker:
                await worker.invoke({event!r}, request_id="r1")
            await asyncio.Event().wait()

        asyncio.run(main())
    """
    server = await asyncio.create_subprocess_exec(sys.executable, "-c", textwrap.dedent(script))
    try:
        await tether.held()
    finally:
        server.kill()
        await server.wait()

    assert await tether.is_released()
