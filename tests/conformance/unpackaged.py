"""Judges the SDK, on `serve`, by the plugin and OpenTelemetry cases that AWS has in its repository and in no package.

`make conformance-unpackaged CHECKOUT=...` runs this. The validators are imported from the checkout, unpatched. Only
CloudFormation and the bucket that a collector would write to are replaced. Exits with 0 only if the cases that fail
are exactly the known ones.
"""

import argparse
import contextlib
import io
import json
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import wait
from pathlib import Path
from typing import NamedTuple

REPOSITORY = "https://github.com/aws/aws-durable-execution-conformance-tests"
COMMIT = "a68f527bd42971544a2897123ef5b46b071e7001"
CORE, OTEL = "packages/aws-durable-execution-conformance-tests", "packages/aws-durable-execution-conformance-tests-otel"
FUNCTIONS = Path(__file__).resolve().with_name("functions")
KNOWN_FAILURES = dict.fromkeys(
    ("otel-invocation-20", "otel-execution-20"), "this SDK has no child context that stores nothing"
)


class Run(NamedTuple):
    """One execution of a case. A long-running case has one for each view."""

    case: str
    path: Path
    view: str | None

    @property
    def suite(self):
        return self.path.parent.name

    @property
    def function(self):
        return f"Case-{self.case}" + (f"-{self.view}" if self.suite == "otel-long-running" else "")


def all_runs(checkout):
    for number in range(8, 24):
        yield Run(f"10-{number}", checkout / CORE / f"test-requirements/plugin/10-{number}.yaml", None)
    both = ("invocation", "execution")
    for suite, count, views in (*((f"otel-{view}", 20, [view]) for view in both), ("otel-long-running", 4, both)):
        for case in (f"{suite}-{number}" for number in range(1, count + 1)):
            yield from (Run(case, checkout / OTEL / f"test-requirements/{suite}/{case}.yaml", view) for view in views)


def template_for(runs, spans, service):
    def function(handler, timeout=300, **variables):
        properties = {
            "Runtime": "python3.13",
            "CodeUri": str(FUNCTIONS),
            "Handler": handler,
            "Timeout": 60,
            "DurableConfig": {"ExecutionTimeout": timeout},
            "Environment": {"Variables": variables},
        }
        return {"Type": "AWS::Serverless::Function", "Properties": properties}

    resources = {}
    for run in runs:
        if run.view is None:
            resources[run.function] = function(f"hook_cases.case_{run.case.removeprefix('10-')}")
            continue
        shared = {"VIEW": f"aws-{run.view}", "SPAN_FOLDER": str(spans), "OTEL_SERVICE_NAME": service}
        target = f"Target-{run.view}"
        timeout = 10 if run.case.endswith("-15") else 300  # that case waits for the execution to time out
        resources[run.function] = function("trace_cases.handler", timeout, TARGET=f"{target}:$LATEST", **shared)
        resources[target] = function("trace_cases.target", **shared)
    return {"Transform": "AWS::Serverless-2016-10-31", "Resources": resources}


def check(runs, python, output):
    """Gives the errors of each case."""
    # These come from the checkout, which is on the path only by now.
    from run import PATIENCE_SECONDS, errors_of, forget_aws_settings, serving
    from trace_judge import SERVICE, TraceJudge

    spans, template = output / "spans", output / "template.json"
    spans.mkdir(exist_ok=True)
    template.write_text(json.dumps(template_for(runs, spans, SERVICE)))
    forget_aws_settings()
    # The validator narrates on stdout.
    with serving(python, template, output / "serve.log") as url, contextlib.redirect_stdout(io.StringIO()):
        judge = TraceJudge(url, runs, output, spans)
        # The validator keeps an input in a file named for the id that it is given, so each run needs its own.
        verdicts = {run: judge.start(run.function, str(run.path), run.function) for run in runs}
        wait(verdicts.values(), timeout=PATIENCE_SECONDS)
    errors = {run.case: [] for run in runs}
    for run, verdict in verdicts.items():
        errors[run.case] += [f"{run.function}: {error}" for error in errors_of(verdict)]
    return errors


def report(errors):
    """Prints the verdicts, and returns whether they are the expected ones."""
    for case, found in errors.items():
        if case in KNOWN_FAILURES:
            print(f"KNOWN {case}: {KNOWN_FAILURES[case]}" if found else f"PASSED {case}, which is listed as failing")
        else:
            for error in found:
                print(f"FAILED {case} {error[:400]}")
    for label, prefix in (("plugin", "10-"), ("OpenTelemetry", "otel-")):
        if group := [found for case, found in errors.items() if case.startswith(prefix)]:
            print(f"{label}: passed {group.count([])} of {len(group)}")
    return all(bool(found) == (case in KNOWN_FAILURES) for case, found in errors.items())


def describe(checkout):
    def git(*arguments):
        return subprocess.run(["git", "-C", checkout, *arguments], capture_output=True, text=True).stdout.strip()

    commit = git("rev-parse", "HEAD") or "an unknown commit"
    edited = ", with local changes" if git("status", "--porcelain", "--untracked-files=no") else ""
    return commit + edited + ("" if commit == COMMIT else f". The handlers were written for {COMMIT}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help=f"a checkout of {REPOSITORY}")
    parser.add_argument("only", nargs="*", help="ids, such as 10-8, and suites, such as otel-execution (default: all)")
    parser.add_argument("--python", required=True, help="an interpreter that has lambda-durable-asyncio[otel,serve]")
    parser.add_argument("--output", type=Path, help="keep the histories, the spans and the server's log in this folder")
    args = parser.parse_intermixed_args()
    runs = list(all_runs(args.checkout))
    if missing := [run.path for run in runs if not run.path.is_file()]:
        parser.error(f"{missing[0]} is missing. Clone {REPOSITORY}, and check out {COMMIT}")
    if unknown := set(args.only).difference(*((run.case, run.suite) for run in runs)):
        suites = ", ".join(dict.fromkeys(run.suite for run in runs))
        parser.error(f"unknown: {', '.join(sorted(unknown))}. Give an id such as 10-8, or one of {suites}")
    runs = [run for run in runs if not args.only or {run.case, run.suite}.intersection(args.only)]

    sys.path[:0] = [str(args.checkout / package / "src") for package in (CORE, OTEL)]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))  # unwinding stops the server
    print(f"Checking {len({run.case for run in runs})} cases from {describe(args.checkout)}", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        output = (args.output or Path(scratch)).resolve()
        output.mkdir(parents=True, exist_ok=True)
        return 0 if report(check(runs, args.python, output)) else 1


if __name__ == "__main__":
    sys.exit(main())
