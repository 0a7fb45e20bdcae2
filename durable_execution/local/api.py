"""The calls that clients make, by boto3's names, for a service in the same process."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

from durable_execution.local import history, listings, names, wire
from durable_execution.local.jobs import Jobs
from durable_execution.local.records import Json
from durable_execution.local.service import LocalService

Start = Callable[[str, str, str | None, str | None, str | None], str]
"""Starts an execution of `function:qualifier` with a payload, a name, a tenant and a trace header. Gives its ARN."""

READS = ("get_", "list_")
"""How the calls that change nothing begin."""


class LocalApi:
    """Replies are wire JSON, and a refusal is a `ServiceError`."""

    def __init__(self, service: LocalService, clock: Callable[[], float]) -> None:
        self._service, self._jobs = service, Jobs(service, clock)

    def call(self, method: str, given: Json, start: Start) -> Json:
        service, arn = self._service, given.get("DurableExecutionArn", "")
        match method:
            case "invoke":
                function, payload = f"{given['FunctionName']}:{given['Qualifier']}", given["Payload"].decode()
                name, tenant_id = given.get("DurableExecutionName"), given.get("TenantId")
                arn = start(function, payload, name, tenant_id, given.get("TraceHeader"))
                return {"StatusCode": 202, "DurableExecutionArn": arn}
            case "get_durable_execution":
                return history.describe(service.execution(arn), given.get("IncludeExecutionData", True))
            case "get_durable_execution_history":
                options = {"reverse": bool(given.get("ReverseOrder")), "with_data": given["IncludeExecutionData"]}
                return listings.history_page(service.execution(arn), given.get("Marker"), given["MaxItems"], **options)
            case "list_durable_executions_by_function":
                return self._list(given)
            case "get_alias":
                return {"FunctionVersion": "1"}  # as in the ARN of every execution that an alias starts
            case "send_durable_execution_callback_success":
                service.succeed_callback(given["CallbackId"], given["Result"].decode() or None)
            case "send_durable_execution_callback_failure":
                service.fail_callback(given["CallbackId"], given.get("Error") or None)
            case "send_durable_execution_callback_heartbeat":
                service.heartbeat_callback(given["CallbackId"])
            case "stop_durable_execution":
                return service.stop(arn, given.get("Error"))
            case "pause_durable_execution":
                service.pause(arn, given.get("Reason"), pause_timeout=given["ExecutionTimeoutPaused"])
            case "resume_durable_execution":
                service.resume(arn, given.get("Reason"))
            case "delete_durable_execution":
                return service.delete(arn)
            case "stop_durable_executions_by_function":
                return self._stop_all(given)
            case "get_durable_execution_job":
                return self._jobs.find(_unqualified(given), given["JobId"]).describe()
            case _:
                raise NotImplementedError(method)
        return {}

    def _list(self, given: Json) -> Json:
        chosen = listings.chosen(
            self._service.executions(),
            _unqualified(given),
            given.get("Qualifier"),
            given.get("Statuses", ()),
            given.get("DurableExecutionName"),
            (_seconds(given.get("StartedAfter", -math.inf)), _seconds(given.get("StartedBefore", math.inf))),
        )
        oldest_first = bool(given.get("ReverseOrder"))
        return listings.executions_page(
            chosen, given.get("Marker"), given.get("MaxItems", 0), oldest_first=oldest_first
        )

    def _stop_all(self, given: Json) -> Json:
        request = wire.present(
            **{key: given.get(key) for key in ("ExecutionStatuses", "StopReason", "DryRun")},
            StartedBefore=_seconds(given.get("StartedBefore")),
        )
        job = self._jobs.start(_unqualified(given), given.get("Qualifier"), request)
        self._jobs.advance(job, len(job.arns))
        return job.brief()


def _unqualified(given: Json) -> str:
    return names.function_arn(given["FunctionName"], "FunctionName").rpartition(":")[0]


def _seconds(moment: Any) -> Any:
    return moment.timestamp() if isinstance(moment, datetime) else moment
