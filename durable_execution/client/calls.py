"""Makes boto3 calls at a pace that the service takes, and gives their replies as plain JSON values."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import botocore
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as BotoConnectionError

from ..protocol.boto import wire_reply
from ..protocol.transport import ServiceError
from .errors import OutdatedBotoError, UnexpectedReplyError
from .pacing import Clock, Patience, pacer_for
from .state import Wire

_THROTTLED_ATTEMPTS = 8


def boto_client(service: str, *, endpoint_url: str | None, profile: str | None, region: str | None) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(retries={"mode": "standard"}, connect_timeout=5, read_timeout=30, max_pool_connections=64)
    session = boto3.Session(profile_name=profile, region_name=region)
    return session.client(service, endpoint_url=endpoint_url, config=config)


class Calls:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.patience = Patience()
        self.clock = Clock()

    def __call__(self, method: str, **parameters: Any) -> Wire:
        """Leaves out parameters that are None. Waits a while for an execution or a job that is not found."""
        self.require_call(method)
        given = {key: value for key, value in parameters.items() if value is not None}
        subject = given.get("DurableExecutionArn") or given.get("JobId")
        for _ in self.clock.polls(self.patience.seconds_for(subject) if subject else 0):
            try:
                return self._send(method, given)
            except ClientError as error:
                if error_code(error) != "ResourceNotFoundException":
                    raise
                missing = error
        raise missing

    def require_call(self, method: str) -> None:
        if self.client is not None and not hasattr(self.client, method):
            raise OutdatedBotoError(
                f"botocore {botocore.__version__} does not have the call {method}. "
                "Upgrade it with `pip install --upgrade boto3 botocore`."
            )

    def as_client_error(self, error: ServiceError, operation: str) -> Exception:
        """What botocore would raise if the service had refused so."""
        kind = ClientError if self.client is None else self.client.exceptions.from_code(error.code)
        said = {"Code": error.code, "Message": error.message}
        refusal: Exception = kind({"Error": said, "ResponseMetadata": {"HTTPStatusCode": error.status}}, operation)
        return refusal

    def _send(self, method: str, given: Wire) -> Wire:
        """Tries again while throttled; botocore retries other faults."""
        pacer = pacer_for(self.client.meta.endpoint_url, method)
        for attempt in count(1):
            pacer.take_turn()
            try:
                reply = getattr(self.client, method)(**given)
                break
            except ClientError as error:
                if not _throttled(error) or attempt == _THROTTLED_ATTEMPTS:
                    raise
                pacer.back_off(attempt)
        return wire_reply(reply)

    def require(self, reply: Wire, key: str) -> Any:
        # botocore reads any body that is not JSON, such as a web page, as an empty reply.
        if key not in reply:
            raise UnexpectedReplyError(
                f"The reply from {self.client.meta.endpoint_url} has no {key}. Check that the endpoint is Lambda's API."
            )
        return reply[key]

    def pages(self, method: str, **parameters: Any) -> Iterator[Wire]:
        """Not botocore's paginators, whose calls could be neither paced nor repeated."""
        marker = None
        while True:
            page = self(method, Marker=marker, **parameters)
            yield page
            if not (marker := page.get("NextMarker")):
                return

    def can_leave_out_data(self) -> bool:
        """Early releases of botocore lack this option."""
        options = self.client.meta.service_model.operation_model("GetDurableExecution").input_shape.members
        return "IncludeExecutionData" in options

    def describe(self, arn: str, *, data: bool = True) -> Wire:
        included = None if data or not self.can_leave_out_data() else False
        reply = self("get_durable_execution", DurableExecutionArn=arn, IncludeExecutionData=included)
        self.require(reply, "Status")
        return reply


def error_code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def is_outage(error: ClientError | BotoCoreError) -> bool:
    """Whether the same call may well work later."""
    if isinstance(error, ClientError):
        return _throttled(error) or (_status(error) >= 500 and not error_code(error).startswith("KMS"))
    return isinstance(error, BotoConnectionError | HTTPClientError)


def _throttled(error: ClientError) -> bool:
    return _status(error) == 429 or error_code(error) == "ThrottlingException"  # Logs throttles with a 400


def _status(error: ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
