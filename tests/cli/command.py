"""Runs the real command in a process of its own, as it takes over stdout and imports the user's modules."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "durable_execution.cli"]


def cli(*arguments, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*COMMAND, *arguments], capture_output=True, encoding="utf-8", timeout=60, **options)


def refusal(done, exit_code=2):
    """The one line that a refused command printed."""
    assert (done.returncode, done.stdout) == (exit_code, ""), done.stderr
    [line] = done.stderr.splitlines()
    assert line.startswith("durable-execution: ")
    return line
