"""Runs each check as an execution, and collects the findings."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from durable_execution.chains.reader import OPEN_STATUSES

from .findings import Finding, Verdict

EXECUTION_SECONDS = 180
AT_ONCE = 6
"""With their children, these fit in a new account's quota of 10 concurrent invocations."""

_POLL_SECONDS = 0.05
"""Between any two reads, which keeps under Lambda's 30 a second."""


def run_checks(
    client: Any, function: str, names: Sequence[str], at_once: int = AT_ONCE, seconds: float = EXECUTION_SECONDS + 20
) -> Iterator[tuple[str, Finding]]:
    """Yields the findings as they come. An error from starting an execution is raised, as all would meet it."""
    waiting = list(names)
    running: dict[str, tuple[str, float]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            name = waiting.pop(0)
            running[name] = _start(client, function, name), time.monotonic() + seconds
        for name, (arn, deadline) in list(running.items()):
            time.sleep(_POLL_SECONDS)
            read = _read(client, arn)
            if isinstance(read, str) and time.monotonic() >= deadline:
                read = Finding(Verdict.UNCHECKED, f"No finding after {seconds:g} s: {read}")
            if isinstance(read, Finding):
                del running[name]
                yield name, read


def stop_open_executions(client: Any, function: str) -> None:
    """As far as it can. Those that it misses end at their timeout."""
    for status in OPEN_STATUSES:  # Lambda takes one at a time
        with suppress(BotoCoreError, ClientError):
            listing = client.list_durable_executions_by_function(FunctionName=function, Statuses=[status])
            for execution in listing.get("DurableExecutions", ()):
                with suppress(ClientError):  # it may just have ended
                    client.stop_durable_execution(DurableExecutionArn=execution["DurableExecutionArn"])


def _start(client: Any, function: str, name: str) -> str:
    response = client.invoke(
        FunctionName=function,
        Qualifier="$LATEST",
        InvocationType="Event",
        DurableExecutionName=f"{name}-{uuid.uuid4().hex[:12]}",
        Payload=json.dumps({"check": name}).encode(),
    )
    return str(response["DurableExecutionArn"])


def _read(client: Any, arn: str) -> Finding | str:
    """The finding, or why there is none yet."""
    try:
        execution = client.get_durable_execution(DurableExecutionArn=arn, IncludeExecutionData=True)
    except ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status not in (404, 429) and status < 500:  # a read just after the start can get 404
            raise
        return str(error)
    if execution["Status"] in OPEN_STATUSES:
        return f"the execution is {execution['Status']}"
    with suppress(KeyError, TypeError, ValueError):
        found = json.loads(execution["Result"])
        return Finding(Verdict(found["verdict"]), found["seen"])
    error_object = execution.get("Error") or {}
    said = [error_object.get("ErrorType"), error_object.get("ErrorMessage"), execution.get("Result")]
    ending = f"The execution ended as {execution['Status']}, with no finding"
    return Finding(Verdict.UNCHECKED, ": ".join([ending, *filter(None, said)])[:500])
