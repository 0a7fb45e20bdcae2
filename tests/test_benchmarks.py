"""The benchmark's harness notices wrong results, leaks and missed targets. Nothing here depends on speed."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.__main__ import main, report
from benchmarks.cases import case, replay
from benchmarks.messages.__main__ import report as report_messages
from benchmarks.messages.chain import Chain, Cost
from benchmarks.messages.rig import start_rig
from benchmarks.runner import HERE, Sdk, start_runner
from benchmarks.summary import summarize
from benchmarks.targets import verdicts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")

OURS = Sdk("ours", Path(sys.executable))
LEAKY = """
import asyncio, os, threading
kept = []
async def leak():
    kept.extend([asyncio.current_task(), os.open(os.devnull, os.O_RDONLY)])
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def seq(event, context):
    asyncio.run(leak())
    return {"Status": "SUCCEEDED", "Result": "[0]"}
"""


@pytest.fixture(scope="module")
def runner():
    with start_runner(timeout=60) as runner:
        yield runner


def fake_sdk(folder, source):
    (folder / "fake.py").write_text(source)
    return Sdk("fake", Path(sys.executable), folder)


def replay_results(**billed):
    return {"replay-3000": {sdk: summarize([{"problem": None, "billed_ms": ms}]) for sdk, ms in billed.items()}}


def test_a_replay_with_models_resumes_a_recorded_history(runner):
    run = runner.case(OURS, replay(3, models=True))
    assert (run["problem"], run["invocations"], run["checkpoints"]) == (None, 1, 0)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("return {'Status': 'SUCCEEDED', 'Result': '[1, 0]'}", "wrong result: [1, 0]"),
        ("return {'Status': 'SUCCEEDED', 'Result': '[0, 1]'}", "the service did not record every operation"),
        ("raise KeyError('n')", "RAISED KeyError('n')"),
        ("raise SystemExit('gone')", "crashed: gone"),
    ],
)
def test_a_wrong_run_is_reported_and_has_no_figures(runner, tmp_path, body, problem):
    run = runner.case(fake_sdk(tmp_path, f"def seq(event, context): {body}"), case("seq", {"n": 2}))
    summary = summarize([run])
    assert (summary.problems, summary.median) == ([problem], {})


def test_leaked_threads_tasks_and_descriptors_are_counted(runner, tmp_path):
    run = runner.case(fake_sdk(tmp_path, LEAKY), case("seq", {"n": 1}, repeat=5, count_tasks=True))
    assert (run["thread_growth"], run["task_growth"], run["fd_growth"]) == (4, 4, 4)


def test_the_driver_leaves_a_cold_start_to_import_its_own_modules():
    script = (
        "import json, os, socket, sys, threading, time; s = {*sys.modules}; import drive; print(*{*sys.modules} - s)"
    )
    assert subprocess.check_output([sys.executable, "-S", "-c", script], cwd=HERE, text=True).split() == ["drive"]


@pytest.mark.parametrize(
    ("billed", "outcome"),
    [
        ({"ours": 50, "official": 400, "fork": 100}, "met"),
        ({"ours": 51, "official": 400, "fork": 100}, "MISSED"),
        ({"ours": 51, "official": 100, "fork": 400}, "MISSED"),
        ({"ours": 1}, "no baseline"),
    ],
)
def test_a_target_is_judged_against_the_better_peer(billed, outcome):
    assert [verdict.outcome for verdict in verdicts(replay_results(**billed))] == [outcome]


def test_one_wrong_run_misses_the_target_and_fails_the_benchmark(tmp_path, capsys):
    results = replay_results(official=100)
    results["replay-3000"]["ours"] = summarize([{"problem": None, "billed_ms": 1}, {"problem": "wrong result: []"}])

    assert report(results, [0.0], tmp_path / "out.json") == 1
    assert "FAILED 1/2: wrong result: []" in capsys.readouterr().out
    assert [v["outcome"] for v in json.loads((tmp_path / "out.json").read_text())["verdicts"]] == ["MISSED"]


def test_a_misspelt_case_is_refused_before_anything_runs(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--environments", str(tmp_path), "--only", "cold,repaly"])
    assert "repaly* matches none of: cold," in capsys.readouterr().err


def test_a_message_costs_one_operation_or_two_and_a_directory_saves_reading_history():
    with start_rig(directory=True) as rig:
        chain = Chain(rig)
        sends, asks = chain.send(10), chain.send(2, ask=True)

    assert (sends.operations, asks.operations) == (10, 4)
    assert (sends.calls["GetDurableExecutionHistory"], sends.calls["GetItem"]) == (0, 10)
    assert asks.calls["GetDurableExecutionHistory"] > 0


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"sender_seconds": 0.5}, []),
        ({"sender_seconds": 0.6}, ["last window / first: CPU"]),
        ({"operations": 16}, ["last window / first: operations"]),
        ({"calls": Counter(GetDurableExecutionHistory=1)}, ["history reads by all sends with a directory"]),
    ],
)
def test_a_chain_that_grows_dearer_misses_its_target(capsys, change, missed):
    usual = {"messages": 10, "operations": 10, "calls": Counter(GetItem=10), "invocation_seconds": [1.0]}
    short = dict.fromkeys(["send, directory", "burst, directory"], Cost(**usual))

    assert report_messages(short, {"first": Cost(**usual), "last": Cost(**usual | change)}, {}) == len(missed)
    assert [line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines() if "MISSED" in line] == missed
