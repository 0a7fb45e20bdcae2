"""Makes one run of a case or a floor, in a fresh process, and checks its result."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import drive
from benchmarks.cases import Spec
from benchmarks.floors import Floor

Run = dict[str, Any]

HERE = Path(__file__).resolve().parent
MAX_RSS_MB = 3000


@dataclass(frozen=True)
class Sdk:
    name: str
    python: Path
    workloads: Path = HERE / "workloads"

    def workload(self, spec: Spec) -> Path:
        return self.workloads / f"{self.name}{'_models' if spec.get('models') else ''}.py"


def environment(port: int) -> dict[str, str]:
    """Leaves no AWS setting but the stub's, and nothing that hides the installed SDK or its bytecode."""
    dropped = ("AWS_", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONPATH")
    return {
        **{k: v for k, v in os.environ.items() if not k.startswith(dropped) and not k.lower().endswith("_proxy")},
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_LAMBDA_FUNCTION_NAME": "benchmark",
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "testing"),
        **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1"),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
    }


def problem(spec: Spec, run: Run) -> str | None:
    """Says what is wrong with a run, if anything."""
    if run["status"] != "SUCCEEDED":
        return " ".join([run["status"], *run.get("errors", [])[-1:]])
    n = spec["input"].get("n", 1)
    if run["result"] != list(range(n)) or run["outcomes"] != 1:
        return f"wrong result: {str(run['result'])[:80]}"
    if "local" in spec:
        return None
    records = 1 if spec["handler"] == "bulk" else n  # one record may hold many items
    if run.get("WAIT.SUCCEEDED" if spec["handler"] == "parallel_waits" else "STEP.SUCCEEDED", 0) < records:
        return "the service did not record every operation"
    if spec["handler"] == "steps_then_wait" and not run.get("WAIT.SUCCEEDED"):
        return "the service did not record the wait"
    if run.get("bad_updates"):
        return "the service refused an update"
    return None


def bill(run: Run) -> dict[str, float]:
    """At 1 GB and the prices in docs/cost.md. What is sent stands for what is stored, which overstates it."""
    operations = sum(count for key, count in run.items() if "." in key)  # as in "STEP.SUCCEEDED"
    compute, data = run["billed_ms"] / 60, run["bytes_sent"] * 0.25e6 / 2**30
    return {"operations": operations, "microdollars": 8 * operations + compute + data + 0.2 * run["invocations"]}


class Runner:
    def __init__(self, port: int, timeout: float) -> None:
        self.port, self.timeout = port, timeout
        self.histories: dict[tuple[Path, int], Run] = {}

    def case(self, sdk: Sdk, spec: Spec) -> Run:
        workload = sdk.workload(spec)

        def drive_with(**extra: object) -> Run:
            merged = json.dumps({**spec, "port": self.port, **extra})
            return self._child(sdk.python, HERE / "drive.py", workload, spec["handler"], merged)

        if spec.get("replay"):  # the SDK writes its history once; every run then resumes a copy
            key = (workload, spec["input"]["n"])
            if key not in self.histories:
                self.histories[key] = drive_with(latency_ms=0, max_invocations=1)
            history = self.histories[key]
            if history["status"] != "PENDING":
                return {"problem": f"writing the history: {history['status']}"}
            run = drive_with(clone=history["arn"])
        else:
            run = drive_with()
        run["problem"] = problem(spec, run)
        run.pop("result", None)
        if not run["problem"] and "local" not in spec:
            run.update(bill(run))
        return run

    def floor(self, python: Path, floor: Floor) -> Run:
        if floor.latency_ms is None:
            run = self._child(python, "-c", floor.program)
            run["wall_ms"] = run.get("process_ms")
        else:
            arn = json.loads(drive.control(self.port, "create", latency_ms=floor.latency_ms))["arn"]
            token = json.loads(drive.control(self.port, "event", arn=arn))["CheckpointToken"]
            run = self._child(python, "-c", floor.program, str(self.port), arn, token)
        return {**run, "problem": run.get("status")}

    def _child(self, *command: str | Path) -> Run:
        """Returns the child's last line as JSON, stopping it if it runs too long or grows too large."""
        env, pipe, began = environment(self.port), subprocess.PIPE, time.monotonic()
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=env) as child:
            try:
                while True:
                    try:
                        out, err = child.communicate(timeout=0.5)
                        break
                    except subprocess.TimeoutExpired:
                        if time.monotonic() - began > self.timeout:
                            return {"status": f"stopped after {self.timeout} s"}
                        if drive.memory_mb("VmRSS", child.pid) > MAX_RSS_MB:
                            return {"status": f"stopped at {MAX_RSS_MB} MB"}
            finally:
                child.kill()
        try:
            return {"process_ms": (time.monotonic() - began) * 1000, **json.loads(out.splitlines()[-1])}
        except (IndexError, ValueError):
            return {"status": f"crashed: {err.strip()[-300:]}"}


@contextmanager
def start_runner(timeout: float) -> Iterator[Runner]:
    command = [sys.executable, "-m", "benchmarks.stub.server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=HERE.parent) as stub:
        try:
            assert stub.stdout
            yield Runner(int(stub.stdout.readline()), timeout)
        finally:
            stub.terminate()
