"""The transport over a boto3 Lambda client."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError, ParamValidationError

from durable_execution.protocol import attempts, failures, limits
from durable_execution.protocol.transport import ServiceError


class BotoTransport:
    """Makes one client call for each of its own. The client's timeouts and retries apply within it."""

    def __init__(self, client: Any) -> None:
        check_client(client)
        self._client = client

    def checkpoint(self, execution_arn: str, request: bytes) -> dict[str, Any]:
        parameters = json.loads(request)
        if b'"XAmznTraceId"' in request and not self._takes_trace_headers():
            # botocore would refuse the checkpoint, and so fail the execution. The target inherits Lambda's header.
            for update in parameters["Updates"]:
                update.get("ChainedInvokeOptions", {}).pop("XAmznTraceId", None)
        return _call(self._client.checkpoint_durable_execution, DurableExecutionArn=execution_arn, **parameters)

    def _takes_trace_headers(self) -> bool:
        return "XAmznTraceId" in self._client.meta.service_model.shape_for("ChainedInvokeOptions").members

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> dict[str, Any]:
        return _call(
            self._client.get_durable_execution_state,
            DurableExecutionArn=execution_arn,
            CheckpointToken=checkpoint_token,
            **({"Marker": marker} if marker else {}),
            MaxItems=limits.PAGE_ITEMS,
        )


def check_client(client: Any) -> None:
    try:
        service = client.meta.service_model.service_name
    except AttributeError:
        service = None
    if service != "lambda":
        given = f"a client for {service!r}" if isinstance(service, str) else f"of type {type(client).__name__}"
        raise TypeError(f"client must be a boto3 Lambda client, but is {given}. Pass boto3.client('lambda').")
    if not hasattr(client, "checkpoint_durable_execution"):
        raise TypeError(
            "client predates Lambda's durable execution API. Upgrade boto3 and botocore to 1.42.1 or later."
        )


def _call(method: Callable[..., dict[str, Any]], **parameters: object) -> dict[str, Any]:
    return attempts.within_limit(lambda: _exchange(method, parameters))


def _exchange(method: Callable[..., dict[str, Any]], parameters: dict[str, object]) -> dict[str, Any]:
    try:
        response = method(**parameters)
    except ClientError as error:
        if error.operation_name not in ("CheckpointDurableExecution", "GetDurableExecutionState"):
            # STS or SSO refused to renew the credentials, which says nothing about this request.
            raise failures.unanswered(error) from error
        raise service_error(error) from error
    except ParamValidationError as error:
        # The service would refuse the same request, so another attempt is of no use.
        raise ServiceError(400, "InvalidParameterValueException", str(error)) from error
    except Exception as error:  # botocore's parser raises built-in errors on a malformed body
        raise failures.unanswered(error) from error
    if not (reply := wire_reply(response)):
        # botocore reads a body that is not JSON as an empty reply, which would pass for a withheld token.
        raise failures.unreadable()
    return reply


def service_error(error: ClientError) -> ServiceError:
    details = error.response.get("Error", {})
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return failures.refused(status, details.get("Code") or str(status), details.get("Message") or "")


def wire_reply(response: dict[str, Any]) -> dict[str, Any]:
    if (stream := response.pop("Payload", None)) is not None:
        stream.read()  # which frees the connection of an Invoke call
    return {key: to_wire(value) for key, value in response.items() if key != "ResponseMetadata"}


def to_wire(value: object) -> object:
    if isinstance(value, dict):
        return {key: to_wire(member) for key, member in value.items()}
    if isinstance(value, list):
        return [to_wire(item) for item in value]
    return value.timestamp() if isinstance(value, datetime) else value
