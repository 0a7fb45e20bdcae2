"""The zip holds all that the function needs on Lambda."""

import io
import json
import os
import subprocess
import sys
import zipfile

from first_run.bundle import bundle
from first_run.template import TEMPLATE
from tests.serving.harness import environment

SCRIPT = """
import json, pkgutil, sys
sys.path.insert(0, sys.argv[1])
handler = pkgutil.resolve_name(sys.argv[2])
from first_run import function, probe
probe._RETRY_DELAYS = ()
assert function.lambda_client().pause_durable_execution
print(json.dumps(handler(json.load(sys.stdin), None)))
"""
EXECUTION = {"Id": "1", "Type": "EXECUTION", "Status": "STARTED", "StartTimestamp": 0}
EVENT = {
    "DurableExecutionArn": "arn:aws:lambda:us-east-1:123456789012:function:f:$LATEST/durable-execution/name/1",
    "CheckpointToken": "dG9rZW4=",
    "InitialExecutionState": {
        "Operations": [{**EXECUTION, "ExecutionDetails": {"InputPayload": '{"check": "timer-step"}'}}]
    },
}


def test_the_zip_runs_alone_and_an_unreachable_service_is_not_a_broken_assumption(tmp_path):
    with zipfile.ZipFile(io.BytesIO(bundle())) as archive:
        archive.extractall(tmp_path)
        assert {entry.external_attr >> 16 & 0o777 for entry in archive.infolist()} == {0o644}
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    on_lambda = {"AWS_LAMBDA_FUNCTION_NAME": "f", "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand"}
    on_lambda |= {"AWS_EXECUTION_ENV": "AWS_Lambda_python3.13", "LAMBDA_TASK_ROOT": tmp_path}
    handler = TEMPLATE["Resources"]["Function"]["Properties"]["Handler"]

    printed = subprocess.check_output(
        [sys.executable, "-I", "-S", "-B", "-c", SCRIPT, tmp_path, handler],
        input=json.dumps(EVENT).encode(),
        env=environment(settings | on_lambda),
    )

    finding = json.loads(json.loads(printed)["Result"])
    assert finding["verdict"] == "could not be checked"
    assert finding["seen"].startswith("HTTP 0 ")
