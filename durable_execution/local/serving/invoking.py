"""Lambda's Invoke call."""

import base64
import json
import uuid
from functools import partial

from aiohttp import web

from durable_execution.local import values
from durable_execution.local.records import ErrorObject
from durable_execution.local.refusals import invalid
from durable_execution.local.serving import lanes
from durable_execution.local.serving.dispatcher import Dispatcher
from durable_execution.local.serving.formats import Queued
from durable_execution.local.serving.logs import Logs
from durable_execution.local.serving.requests import read_payload
from durable_execution.protocol import limits
from durable_execution.protocol.transport import ServiceError

_STATUSES = {"RequestResponse": 200, "Event": 202, "DryRun": 204}
_kind = values.one_of(*_STATUSES)
_TAIL_BYTES = 4 * limits.KB


async def invoke(dispatcher: Dispatcher, logs: Logs, request: web.Request) -> web.Response:
    kind = _kind(request.headers.get("X-Amz-Invocation-Type", "RequestResponse"), "InvocationType")
    payload = await read_payload(request, limits.ASYNC_PAYLOAD_BYTES if kind == "Event" else limits.REPLY_BYTES)
    target = dispatcher.catalog.find_to_invoke(request.match_info["function"], request.query.get("Qualifier"))
    if (tenant_id := request.headers.get("X-Amz-Tenant-Id")) is not None:
        values.tenant_id(tenant_id, "TenantId")
    if (name := request.headers.get("X-Amz-Durable-Execution-Name")) is not None:
        values.identifier(name, "DurableExecutionName")
        if not target.durable:
            raise invalid(f"{target} is not durable. Leave out DurableExecutionName, or give it a DurableConfig.")

    if kind != "DryRun":
        dispatcher.audit.started(dispatcher.audit.caller(request.headers.get("User-Agent", "")), target)

    start = partial(dispatcher.start, name=name, trace_header=request.headers.get("X-Amzn-Trace-Id") or None)
    request_id = str(uuid.uuid4())
    response = web.Response(status=_STATUSES[kind], headers={"x-amzn-RequestId": request_id})
    if kind == "Event" and target.durable:
        response.headers["X-Amz-Durable-Execution-Arn"] = start(target, payload, tenant_id).arn
    elif kind == "Event":
        dispatcher.enqueue(Queued(request_id, str(target), payload, tenant_id))
    elif kind == "RequestResponse":
        depth = lanes.depth_for(request.headers.get("User-Agent", ""))
        _check_depth(depth)
        response.headers["X-Amz-Executed-Version"] = target.version
        if target.durable:
            execution = start(target, payload, tenant_id, synchronous=True)
            await dispatcher.wait_for(execution, depth)
            response.headers["X-Amz-Durable-Execution-Arn"] = execution.arn
            root = execution.root
            error = None if root.status == "SUCCEEDED" else root.error or {"ErrorMessage": f"Execution {root.status}"}
            _fill(response, (root.result or "").encode(errors="backslashreplace"), error)
        else:
            outcome = await dispatcher.call(target, payload, tenant_id, request_id, depth)
            _fill(response, outcome.result, outcome.error)
            if request.headers.get("X-Amz-Log-Type") == "Tail":
                tail = logs.tail(target.function.name, request_id, _TAIL_BYTES)
                response.headers["X-Amz-Log-Result"] = base64.b64encode(tail).decode()
    return response


def _check_depth(depth: int) -> None:
    if depth > lanes.MAX_DEPTH:
        message = f"Synchronous calls are nested over the limit of {lanes.MAX_DEPTH} deep. Use a chained invoke."
        raise ServiceError(400, "RecursiveInvocationException", message)


def _fill(response: web.Response, result: bytes | None, error: ErrorObject | None) -> None:
    response.content_type = "application/json"
    if error is None:
        response.body = result
    else:
        response.headers["X-Amz-Function-Error"] = "Unhandled"
        response.body = json.dumps({key[0].lower() + key[1:]: value for key, value in error.items()}).encode()
