"""Notices a start that Lambda answered with an older execution, which had the same name and another input."""

import json
import logging
from decimal import Decimal

from botocore.exceptions import BotoCoreError, ClientError

from .calls import Calls

_REFUSAL = "DurableExecutionAlreadyStartedException"
_logger = logging.getLogger("durable_execution.client")


def check_input_was_taken(calls: Calls, arn: str, name: str, sent: str) -> None:
    """Raises what Lambda itself raises for a synchronous start."""
    try:
        stored = calls.describe(arn).get("InputPayload")
    except (ClientError, BotoCoreError) as error:
        # The start has been accepted, so to raise would report a failure where there may be none.
        _logger.warning(
            "Could not check that the execution %s has this start's input, and not an earlier one's. "
            "Allow lambda:GetDurableExecution, or pass check_input=False. %s",
            name,
            error,
        )
        return
    if not _same_json(stored or "null", sent):
        message = f"Nothing was started, as the name {name} belongs to an execution with another input: {arn}"
        response = {"Error": {"Code": _REFUSAL, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": 409}}
        raise calls.client.exceptions.from_code(_REFUSAL)(response, "Invoke")


def _same_json(first: str, second: str) -> bool:
    """Spacing and the order of keys do not count. Comparing the values would take true for 1."""
    try:
        return first == second or _canonical(first) == _canonical(second)
    except (ValueError, RecursionError):
        return False


def _canonical(text: str) -> str:
    return json.dumps(json.loads(text, parse_float=Decimal), sort_keys=True, default=repr)
