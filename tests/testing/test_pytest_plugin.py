import subprocess
import sys

USERS_TESTS = """
import asyncio, threading
import pytest
from durable_execution import durable_execution
from durable_execution.testing import LocalRunner

@durable_execution
async def handler(event, ctx):
    await ctx.step(lambda step, token: "receipt", name="charge")
    return await ctx.wait_for_callback(lambda *_: None, name="approval", timeout=60)

def test_plain(sync_durable_runner):
    execution = sync_durable_runner(handler).crash(after="charge").start()
    execution.callback("approval").succeed("yes")
    assert (execution.wait().result, execution.operation("charge").result) == ("yes", "receipt")

@pytest.mark.asyncio
async def test_async_leaving_a_step_running(durable_runner):
    runner = durable_runner(handler)
    runner.mock_step("charge", lambda step, token: asyncio.sleep(600))
    assert (await runner.start()).operation("charge").status == "STARTED"

def test_nothing_is_left_running():
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(30)
    assert threading.active_count() == 1

def test_failing_without_a_fixture():
    assert asyncio.run(LocalRunner(handler).run()).status == "SUCCEEDED"
"""


def test_the_installed_plugin_gives_fixtures_and_prints_a_failing_tests_timeline(tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)

    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)

    assert "1 failed, 3 passed" in run.stdout, run.stdout + run.stderr
    assert run.stdout.count("Durable execution timeline") == 1
    assert "step charge: attempt 1 succeeded" in run.stdout
    assert "Callback.Timeout" in run.stdout
