"""Reads one execution's log lines from CloudWatch Logs."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from ..serialization.json_text import object_in
from .calls import Calls, error_code
from .state import Wire

_CLOCK_SKEW_SECONDS = 60


def logs_endpoint(lambda_client: Any) -> str | None:
    """A stand-in such as `serve` answers both APIs at one address. On AWS, Logs has its own."""
    endpoint: str = lambda_client.meta.endpoint_url
    return None if re.search(r"(^|\.)lambda(-fips)?\.[a-z-]+-\d+\.", urlsplit(endpoint).netloc) else endpoint


def log_lines(calls: Calls, group: str, arn: str, started_at: float) -> list[Wire]:
    """The JSON lines that carry this ARN, oldest first."""
    lines = (object_in(event["message"]) or {} for event in _events(calls, group, arn, started_at))
    # The pattern also finds another execution's line that only mentions this one.
    return [line for line in lines if arn in (line.get("executionArn"), line.get("durableExecutionArn"))]


def _events(calls: Calls, group: str, arn: str, started_at: float) -> Iterator[Wire]:
    since, token = int((started_at - _CLOCK_SKEW_SECONDS) * 1000), None
    while True:
        try:
            page = calls(
                "filter_log_events", logGroupName=group, filterPattern=f'"{arn}"', startTime=since, nextToken=token
            )
        except ClientError as error:
            if error_code(error) == "ResourceNotFoundException":  # Lambda makes the group with its first line
                return
            raise
        yield from page.get("events", ())
        if not (token := page.get("nextToken")):
            return
