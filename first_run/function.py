"""The deployed function. Each execution runs the check that its input names, and returns the finding."""

import json
import traceback
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config

from durable_execution.protocol.http import default_transport
from durable_execution.protocol.transport import Reaction, ServiceError

from .checks import CHECKS
from .findings import Broken, Finding, Unchecked, Verdict
from .probe import Probe, Reply
from .updates import Json


def handler(event: Json, _context: object) -> Json:
    return respond(Probe(event, default_transport(), lambda_client))


@cache
def lambda_client() -> Any:
    return botocore.session.Session().create_client("lambda", config=Config(retries={"mode": "standard"}))


def respond(probe: Probe) -> Json:
    check = CHECKS[probe.input["check"]]
    try:
        finding = _find(check.child if check.child and probe.input.get("child") else check.run, probe)
    except Reply as reply:
        return reply.body
    if "report_to" in probe.input:
        # This execution is stopped or paused, so only another one can carry its finding.
        probe.answer(probe.input["report_to"], json.dumps(asdict(finding)))
        return {"Status": "PENDING"}
    return {"Status": "SUCCEEDED", "Result": json.dumps(asdict(finding))}


def _find(run: Callable[[Probe], str], probe: Probe) -> Finding:
    try:
        return Finding(Verdict.HELD, run(probe))
    except Reply:
        raise
    except Broken as error:
        return Finding(Verdict.BROKEN, str(error))
    except Unchecked as error:
        return Finding(Verdict.UNCHECKED, str(error))
    except ServiceError as error:
        # A missing permission or an outage says nothing about the assumption.
        refused = error.status in (400, 413) and error.reaction is not Reaction.RETRY_CALL
        return Finding(Verdict.BROKEN if refused else Verdict.UNCHECKED, f"HTTP {error.status} {error}"[:500])
    except Exception as error:  # raising would only have Lambda invoke again, until the execution timed out
        traceback.print_exc()
        return Finding(Verdict.UNCHECKED, f"{type(error).__name__}: {error}"[:500])
