"""On an interpreter that breaks an assumption, the SDK stops and names it."""

import subprocess
import sys
import threading

import pytest

from durable_execution import cpython

RUN = """
from durable_execution import durable_execution

@durable_execution
async def handler(event, ctx):
    print("the workflow ran")

execution = {"Id": "e", "Type": "EXECUTION", "Status": "STARTED", "StartTimestamp": 0}
state = {"Operations": [execution]}
handler({"DurableExecutionArn": "arn", "CheckpointToken": "t", "InitialExecutionState": state}, None)
"""
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}
EDIT = """
def edit(owner, name, old, new):
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert re.search(old, source)
    made = {}
    exec(re.sub(old, new, source), function.__globals__, made)
    setattr(owner, name, made[name])
"""
BREAKS = {
    "_unregister_task": "del asyncio._unregister_task",
    "_current_frames": "del sys._current_frames",
    "all_tasks()": "asyncio._unregister_task = lambda task: None",
    "_done_callback": "edit(asyncio, 'gather', r'\\b_done_callback', '_on_done')",
    "KeyError": "edit(asyncio.tasks, '_wait', r'\\bfs\\b', 'futures_')",
    "wrap_future()": "edit(asyncio, 'wrap_future', r'loop.create_future\\(\\)', 'Future(loop=loop)')",
    "_asyncgen_firstiter_hook": "sys.set_asyncgen_hooks = lambda *_, **__: None",
}


def run_after(change, is_tested=False):
    change += f"\nfrom durable_execution import cpython\ncpython._IS_TESTED = {is_tested}"
    script = f"import asyncio, inspect, re, sys, textwrap\n{EDIT}\n{change}\n{RUN}"
    return subprocess.run([sys.executable, "-c", script], env=OFFLINE, capture_output=True, text=True, timeout=60)


def test_this_interpreter_passes():
    assert run_after("").stdout == "the workflow ran\n"


@pytest.mark.parametrize("named", BREAKS)
def test_a_broken_assumption_is_named_before_any_workflow_code_runs(named):
    ran = run_after(BREAKS[named])
    last_line = ran.stderr.splitlines()[-1]

    assert ran.stdout == ""
    assert last_line.startswith("RuntimeError: durable_execution cannot run on this Python (cpython 3.")
    assert named in last_line


def test_a_librarys_patch_stops_a_tested_python_only_if_every_workflow_needs_that_part():
    warned, refused = (run_after(BREAKS[named], is_tested=True) for named in ("wrap_future()", "all_tasks()"))

    assert warned.stdout == "the workflow ran\n"
    assert "A library has patched asyncio. durable_execution needs wrap_future()" in warned.stderr
    assert (refused.stdout, refused.returncode) == ("", 1)


def test_a_monitor_that_wraps_the_loops_callbacks_sees_workflow_code():
    monitor = (
        "import durable_execution; run = asyncio.Handle._run\n"
        "def watch(handle):\n"
        "    print(type(getattr(handle._callback, '__self__', None)).__name__, file=sys.stderr)\n"
        "    run(handle)\n"
        "asyncio.Handle._run = watch"
    )

    assert "WorkflowTask" in run_after(monitor).stderr.split()


def test_an_interrupt_that_the_interpreter_does_not_take_is_an_error():
    with pytest.raises(RuntimeError, match="PyThreadState_SetAsyncExc"):
        cpython.raise_in_thread(threading.Thread(), KeyboardInterrupt)
