"""The calls of the HTTP API, each as a call to the service."""

import math
import time
from collections.abc import Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from durable_execution.local import history, listings, names, pages, values
from durable_execution.local.execution import Execution
from durable_execution.local.records import Json
from durable_execution.local.refusals import invalid, outside_model
from durable_execution.local.serving import invoking
from durable_execution.local.serving.dispatcher import Dispatcher
from durable_execution.local.serving.job_routes import JobRoutes
from durable_execution.local.serving.logs import Logs
from durable_execution.local.serving.requests import flag, max_items, moment, read_body, read_object, versions_asked
from durable_execution.protocol import limits
from durable_execution.protocol.qualifiers import is_alias
from durable_execution.protocol.transport import ServiceError

CHECKPOINT_BYTES = 20 * limits.MB
"""Holds a result of 6 MB, which JSON's escapes can triple."""

_EXECUTION = "/2025-12-01/durable-executions/{arn:[^/]+}"
_CALLBACK = "/2025-12-01/durable-execution-callbacks/{id:[^/]+}"
_status = values.one_of("RUNNING", "PAUSING", "PAUSED", "SUCCEEDED", "FAILED", "TIMED_OUT", "STOPPED", "DELETING")
_REPEAT_SECONDS = 15 * 60


class Routes:
    def __init__(self, dispatcher: Dispatcher, logs: Logs) -> None:
        self._dispatcher = dispatcher
        self._service = dispatcher.service
        self._logs = logs
        self._done: dict[tuple[str, str], tuple[float, Json]] = {}

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/2015-03-31/functions/{function:[^/]+}/invocations", self._invoke),
            web.get("/2015-03-31/functions/{function:[^/]+}/aliases/{alias:[^/]+}", self._alias),
            web.get("/2025-12-01/functions/{function:[^/]+}/durable-executions", self._list),
            *JobRoutes(self._dispatcher).table(),
            web.post(f"{_EXECUTION}/checkpoint", self._checkpoint),
            web.get(f"{_EXECUTION}/state", self._state),
            web.get(f"{_EXECUTION}/history", self._audited("GetDurableExecutionHistory", self._history)),
            web.post(f"{_EXECUTION}/stop", self._audited("StopDurableExecution", self._stop)),
            web.post(f"{_EXECUTION}/pause", self._audited("PauseDurableExecution", self._pause)),
            web.post(f"{_EXECUTION}/resume", self._audited("ResumeDurableExecution", self._resume)),
            web.get(_EXECUTION, self._audited("GetDurableExecution", self._get)),
            web.delete(_EXECUTION, self._audited("DeleteDurableExecution", self._delete)),
            web.post(f"{_CALLBACK}/succeed", self._audited("SendDurableExecutionCallbackSuccess", self._succeed)),
            web.post(f"{_CALLBACK}/fail", self._audited("SendDurableExecutionCallbackFailure", self._fail)),
            web.post(f"{_CALLBACK}/heartbeat", self._audited("SendDurableExecutionCallbackHeartbeat", self._heartbeat)),
            web.post("/", self._filter_logs),
            web.route("*", "/{path:.*}", _unknown),
        ]

    def _audited(self, call: str, answer: Handler) -> Handler:
        """For a call that needs a grant on an execution."""

        async def audited(request: web.Request) -> web.StreamResponse:
            response = await answer(request)  # first, as it checks the ARN or the id
            audit, parts = self._dispatcher.audit, request.match_info
            if (caller := audit.caller(request.headers.get("User-Agent", ""))) is not None:
                audit.reached(caller, call, parts.get("arn") or self._service.execution_of_callback(parts["id"]).arn)
            return response

        return audited

    async def _invoke(self, request: web.Request) -> web.Response:
        return await invoking.invoke(self._dispatcher, self._logs, request)

    async def _alias(self, request: web.Request) -> web.Response:
        alias = request.match_info["alias"]
        if not is_alias(alias):
            raise outside_model(f"Name must be an alias, not the version {alias[:200]}.")
        target = self._dispatcher.catalog.find(request.match_info["function"], alias)
        arn = target.arn.removesuffix(target.version) + alias
        return web.json_response({"AliasArn": arn, "Name": alias, "FunctionVersion": target.version})

    async def _checkpoint(self, request: web.Request) -> web.Response:
        body = await read_object(request, CHECKPOINT_BYTES)
        return web.json_response(self._service.checkpoint(_arn(request), body))

    async def _state(self, request: web.Request) -> web.Response:
        token, marker = request.query.get("CheckpointToken", ""), request.query.get("Marker")
        count = pages.items_asked(max_items(request))
        return web.json_response(self._service.get_state(_arn(request), token, marker, count))

    async def _get(self, request: web.Request) -> web.Response:
        return web.json_response(
            history.describe(self._execution(request), flag(request, "IncludeExecutionData", True))
        )

    async def _history(self, request: web.Request) -> web.Response:
        page = listings.history_page(
            self._execution(request),
            request.query.get("Marker"),
            max_items(request),
            reverse=flag(request, "ReverseOrder", False),
            with_data=flag(request, "IncludeExecutionData", False),  # as on AWS, though its model says true
        )
        return web.json_response(page)

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        statuses = [_status(status, "Statuses") for status in query.getall("Statuses", ())]
        if (name := query.get("DurableExecutionName")) is not None:
            values.identifier(name, "DurableExecutionName")
        function, version = versions_asked(self._dispatcher.catalog, request)
        times = moment(request, "StartedAfter", -math.inf), moment(request, "StartedBefore", math.inf)
        chosen = listings.chosen(self._service.executions(), function, version, statuses, name, times)
        oldest_first = flag(request, "ReverseOrder", False)
        page = listings.executions_page(chosen, query.get("Marker"), max_items(request), oldest_first=oldest_first)
        return web.json_response(page)

    async def _stop(self, request: web.Request) -> web.Response:
        error = await read_object(request)
        return web.json_response(self._service.stop(_arn(request), error or None))

    async def _pause(self, request: web.Request) -> web.Response:
        body = await read_object(request)
        stops_clock = body.get("ExecutionTimeoutPaused")
        stops_clock = stops_clock is None or values.boolean(stops_clock, "ExecutionTimeoutPaused")
        return self._once(request, body, partial(self._service.pause, pause_timeout=stops_clock))

    async def _resume(self, request: web.Request) -> web.Response:
        return self._once(request, await read_object(request), self._service.resume)

    async def _delete(self, request: web.Request) -> web.Response:
        return web.json_response(self._service.delete(_arn(request)), status=202)

    async def _succeed(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        try:
            result = body.decode()
        except UnicodeDecodeError as error:
            raise invalid(f"The callback's result is not UTF-8 at byte {error.start}. Send text.") from None
        self._service.succeed_callback(request.match_info["id"], result or None)
        return web.json_response({})

    async def _fail(self, request: web.Request) -> web.Response:
        error = await read_object(request)
        self._service.fail_callback(request.match_info["id"], error or None)
        return web.json_response({})

    async def _heartbeat(self, request: web.Request) -> web.Response:
        self._service.heartbeat_callback(request.match_info["id"])
        return web.json_response({})

    async def _filter_logs(self, request: web.Request) -> web.Response:
        if request.headers.get("X-Amz-Target") != "Logs_20140328.FilterLogEvents":
            return await _unknown(request)
        page = self._logs.filter(await read_object(request))
        return web.json_response(page, content_type="application/x-amz-json-1.1")

    def _execution(self, request: web.Request) -> Execution:
        return self._service.execution(_arn(request))

    def _once(self, request: web.Request, body: Json, act: Callable[[str, str | None], None]) -> web.Response:
        """Pauses or resumes, unless the ClientToken shows that this request was already granted."""
        now = time.monotonic()
        self._done = {key: done for key, done in self._done.items() if now - done[0] < _REPEAT_SECONDS}
        if (token := body.get("ClientToken")) is None:
            act(_arn(request), body.get("Reason"))
        elif (key := (request.path, values.client_token(token, "ClientToken"))) not in self._done:
            act(_arn(request), body.get("Reason"))
            self._done[key] = (now, body)
        elif self._done[key][1] != body:
            raise invalid("This ClientToken was used for a request with other parameters.")
        return web.json_response({}, status=202)


def _arn(request: web.Request) -> str:
    return names.check_execution_arn(request.match_info["arn"])


async def _unknown(request: web.Request) -> web.Response:
    call = request.headers.get("X-Amz-Target") or f"{request.method} {request.path}"
    raise ServiceError(
        404,
        "UnknownOperationException",
        f"`durable-execution serve` does not answer {call[:200]}. It has Invoke, GetAlias, the durable execution "
        "calls and FilterLogEvents. Give another service its own endpoint, as with AWS_ENDPOINT_URL_S3.",
    )
