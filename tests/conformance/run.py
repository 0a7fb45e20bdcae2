"""Judges the template's functions, on `serve`, with AWS's conformance validator. `make conformance` runs this.

Invoking, polling, callbacks and all matching are the validator's own. Only CloudFormation is replaced.
Exits with 0 only if every selected requirement passed, including those that AWS marks optional.
"""

import argparse
import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import Future, wait
from pathlib import Path
from threading import BoundedSemaphore, Thread

import boto3
from aws_durable_execution_conformance_tests import config, validate
from aws_durable_execution_conformance_tests.clients import AwsClients
from aws_durable_execution_conformance_tests.history import load_yaml_file
from aws_durable_execution_conformance_tests.sam import Invoker
from botocore.config import Config

REGION = "us-east-1"
REQUIREMENTS = 155
# Enough that no invocation queues, and that a suspended execution usually finds its worker still warm.
WORKERS = 32
# Histories are matched event by event, so an invocation must end before the 1 s timer that it started. Cold starts
# are nearly all of a run's CPU and the rest is sleeping, so only they are rationed. A slow machine then takes longer
# instead of building a backlog.
COLD_STARTS = 2
PATIENCE_SECONDS = 300


class Stack:
    """Stands in for CloudFormation: a function's name is its logical id."""

    def __init__(self, functions):
        self.resources = [
            {"ResourceType": "AWS::Lambda::Function", "LogicalResourceId": name, "PhysicalResourceId": name}
            for name in functions
        ]

    def get_paginator(self, operation):
        return self

    def paginate(self, StackName):
        return [{"StackResourceSummaries": self.resources}]

    def describe_stack_resource(self, StackName, LogicalResourceId):
        return {"StackResourceDetail": {"PhysicalResourceId": LogicalResourceId}}


def forget_aws_settings():
    """For this process and the server, which would pass an AWS_ENDPOINT_URL on to its functions."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )


@contextlib.contextmanager
def serving(python, template, log):
    command = [python, "-m", "durable_execution.cli", "serve", "--template", template, "--json"]
    command += ["--port", "0", "--max-workers", str(WORKERS)]
    with log.open("w") as stderr, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr) as server:
        try:
            ready = server.stdout.readline()
            if not ready:
                sys.exit(f"The server did not start: {log.read_text().strip()}")
            yield json.loads(ready)["url"]
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def in_background(function, *args):
    """On a daemon thread, unlike a pool's, so that Ctrl-C does not wait for the validator's sleeps."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


class Judge:
    def __init__(self, url, functions, output):
        session = boto3.Session("local", "local", region_name=REGION)
        # A retry would hide a server's error.
        settings = Config(
            retries={"total_max_attempts": 1}, read_timeout=PATIENCE_SECONDS, max_pool_connections=REQUIREMENTS
        )
        self.aws_lambda, logs = (session.client(name, endpoint_url=url, config=settings) for name in ("lambda", "logs"))
        self.clients = AwsClients({"lambda": self.aws_lambda, "logs": logs, "cloudformation": Stack(functions)})
        self.output = str(output)
        self.cold_starts = BoundedSemaphore(COLD_STARTS)

    def start(self, requirement, path, function):
        """Blocks until there is room for a cold start. Returns a future of the errors."""
        self.cold_starts.acquire()
        earlier = self._executions(function)
        errors = in_background(self._validate, requirement, path, function)
        in_background(self._release_when_warm, function, earlier, errors)
        return errors

    def _validate(self, requirement, path, function):
        invoker = Invoker("local", REGION, lambda_client=self.aws_lambda, cfn_client=self.clients["cloudformation"])
        result = validate.validate_description(
            function, requirement, path, invoker, self.output, REGION, self.clients, output_dir=self.output
        )
        return self.further_errors(result) if result.passed else result.errors or ["The validator gave no reason."]

    def further_errors(self, result):
        """What else is wrong with an execution whose history, outcome and logs have passed."""
        return []

    def _release_when_warm(self, function, earlier, errors):
        try:
            while wait([errors], timeout=0.1).not_done:
                if any(self._has_run(arn) for arn in self._executions(function) - earlier):
                    return
        finally:
            self.cold_starts.release()

    def _executions(self, function):
        listed = self.aws_lambda.list_durable_executions_by_function(FunctionName=function)
        return {execution["DurableExecutionArn"] for execution in listed["DurableExecutions"]}

    def _has_run(self, arn):
        """The first event is the service's own; the second comes from the function."""
        return len(self.aws_lambda.get_durable_execution_history(DurableExecutionArn=arn, MaxItems=2)["Events"]) > 1


def select(parser, wanted):
    """The files of the wanted requirements and suites, by id and in order."""
    files = validate.discover_test_files(config.TESTS_DIR)
    if len(files) != REQUIREMENTS:
        parser.error(f"the validator has {len(files)} requirements, not {REQUIREMENTS}: install requirements.txt")
    names = {requirement: {requirement, Path(path).parent.name} for requirement, path in files.items()}
    if unknown := set(wanted).difference(*names.values()):
        suites = ", ".join(validate.discover_suites(config.TESTS_DIR))
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Give an id such as 1-7, or one of {suites}")
    ids = [requirement for requirement in files if not wanted or names[requirement].intersection(wanted)]
    return {requirement: files[requirement] for requirement in sorted(ids, key=lambda r: [*map(int, r.split("-"))])}


def check(files, python, template, output):
    """Prints each requirement's errors, and returns how many requirements had none."""
    report, passed = sys.stdout, 0
    # The validator narrates on stdout.
    with serving(python, template, output / "serve.log") as url, contextlib.redirect_stdout(io.StringIO()):
        cases = [(name, r) for name, r in validate.parse_function_descriptions(template) if r in files]
        judge = Judge(url, {name for name, _ in cases}, output)
        # The validator spends 20 s on any log assertion, so those go first.
        order = sorted(files, key=lambda requirement: "ExpectedLogs" not in load_yaml_file(files[requirement]))
        runs = {r: {name: judge.start(r, files[r], name) for name, covered in cases if covered == r} for r in order}
        wait([run for by_function in runs.values() for run in by_function.values()], timeout=PATIENCE_SECONDS)
        for requirement in files:
            errors = [f"{name}: {error}" for name, run in runs[requirement].items() for error in errors_of(run)]
            if not runs[requirement]:
                errors = [f"No function in {template} lists it under TestingMetadata."]
            for error in errors:
                print(f"FAILED {requirement} {error[:400]}", file=report)
            passed += not errors
    return passed


def errors_of(run):
    if not run.done():
        return [f"No verdict after {PATIENCE_SECONDS} s."]
    return [repr(run.exception())] if run.exception() else run.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="ids, such as 1-7, and suites, such as map (default: all)")
    parser.add_argument("--python", required=True, help="an interpreter that has lambda-durable-asyncio[serve]")
    parser.add_argument("--template", default="template.yaml")
    parser.add_argument("--output", type=Path, help="keep the histories and the server's log in this folder")
    args = parser.parse_args()
    files = select(parser, args.only)

    forget_aws_settings()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))  # unwinding stops the server
    print(f"Checking {len(files)} of {REQUIREMENTS} requirements against {args.template}", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        output = args.output or Path(scratch)
        output.mkdir(parents=True, exist_ok=True)
        passed = check(files, args.python, args.template, output)
    print(f"passed {passed} of {len(files)}")
    return 0 if passed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
