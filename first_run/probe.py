"""One invocation of a check: raw calls to the service, over the SDK's own transport but without its runtime."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from botocore.exceptions import ClientError

from durable_execution.protocol.records import IN_MILLISECONDS, IN_SECONDS, Record, checkpoint_request
from durable_execution.protocol.transport import Reaction, ServiceError, Transport

from .findings import Broken, Unchecked
from .updates import Json, invoke, wait

PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.2
_RETRY_DELAYS = (0.2, 0.5, 1, 2)


class Reply(Exception):
    """Ends the invocation with this reply, and with no finding."""

    def __init__(self, status: str, **fields: Any) -> None:
        self.body: Json = {"Status": status, **fields}


def patiently() -> Iterator[None]:
    """Paces a loop that waits for the service, and ends it when that has taken too long."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        yield


class Probe:
    """`probe[id]` is an operation as last reported: by the event at first, and then by each reply."""

    def __init__(self, event: Json, transport: Transport, client: Callable[[], Any]) -> None:
        self._transport = transport
        self.client = client
        """Gives a Lambda client, for the calls that are made from outside a workflow."""
        self.arn: str = event["DurableExecutionArn"]
        self.function = self.arn.partition("/durable-execution/")[0]
        self.token: str = event["CheckpointToken"]
        self.event_operations: list[Json] = event["InitialExecutionState"].get("Operations") or []
        self.records = {wire["Id"]: Record(wire, IN_MILLISECONDS) for wire in self.event_operations}
        self.records |= _by_id(self._pages(event["InitialExecutionState"].get("NextMarker")))
        [self.execution] = (record for record in self.records.values() if record.type == "EXECUTION")
        self.input: Json = json.loads(self.execution.input)
        self.first = len(self.records) == 1
        """Whether no earlier invocation has stored anything."""

    def __getitem__(self, operation_id: str) -> Record:
        if operation_id not in self.records:
            raise Broken(f"The service did not report the operation {operation_id!r}")
        return self.records[operation_id]

    def call(self, *updates: Json, token: str | None = None, client_token: str | None = None) -> Json:
        """Makes one checkpoint, and keeps nothing of its reply."""
        request = checkpoint_request(token or self.token, client_token or uuid.uuid4().hex, list(updates))
        return _retrying(lambda: self._transport.checkpoint(self.arn, request))

    def accept(self, reply: Json) -> list[Json]:
        """Takes a reply's token and changes. Returns the operations that it lists."""
        if not reply.get("CheckpointToken"):
            raise Broken("A checkpoint of a running execution was answered with no token")
        self.token = reply["CheckpointToken"]
        listed = self._listed(reply.get("NewExecutionState") or {})
        self.records |= _by_id(listed)
        return listed

    def send(self, *updates: Json) -> list[Json]:
        return self.accept(self.call(*updates))

    def refusal(self, *updates: Json, token: str | None = None) -> ServiceError | None:
        """How the service refuses this checkpoint, or None if it takes it."""
        try:
            reply = self.call(*updates, token=token)
        except ServiceError as error:
            if error.status == 403 or error.reaction is Reaction.RETRY_CALL:
                raise
            return error
        self.token = reply.get("CheckpointToken") or self.token
        return None

    def poll(self, operation_id: str) -> Record:
        """Makes empty checkpoints until one reports the operation's end."""
        for _ in patiently():
            if self[operation_id].status != "STARTED":
                return self[operation_id]
            self.send()
        raise Broken(f"Empty checkpoints did not report the end of {operation_id!r} in {PATIENCE_SECONDS} s")

    def suspend(self, *updates: Json) -> NoReturn:
        """Stores the updates, and goes on in another invocation a second later."""
        if updates:
            self.send(*updates)
        self.send(wait("suspension", 1))
        raise Reply("PENDING")

    def child_input(self, **fields: str) -> str:
        """The input of an execution that runs this check's `child`."""
        return json.dumps({"check": self.input["check"], "child": True, **fields})

    def start_child(self, operation_id: str = "child", **fields: str) -> None:
        self.send(invoke(operation_id, self.function, self.child_input(**fields)))

    def ended(self, operation_id: str) -> Record:
        """Suspends if the callback or invoke is still open."""
        if self[operation_id].status == "STARTED":
            raise Reply("PENDING")
        return self[operation_id]

    def answer(self, callback_id: str, result: str) -> None:
        self.client().send_durable_execution_callback_success(CallbackId=callback_id, Result=result.encode())

    def state(self) -> dict[str, Record]:
        return _by_id(self._read_from(""))

    def history(self, until: str) -> list[Json]:
        """The events, once they include one of the type `until`. Reads lag behind writes."""
        paginator = self.client().get_paginator("get_durable_execution_history")
        for _ in patiently():
            try:
                pages = paginator.paginate(DurableExecutionArn=self.arn, IncludeExecutionData=True)
                events = [event for page in pages for event in page["Events"]]
            except ClientError as error:
                if error.response["Error"]["Code"] != "ResourceNotFoundException":
                    raise
                continue
            if any(event["EventType"] == until for event in events):
                return events
        raise Unchecked(f"History showed no {until} event in {PATIENCE_SECONDS} s")

    def _pages(self, marker: str | None) -> list[Json]:
        return self._read_from(marker) if marker else []

    def _read_from(self, marker: str) -> list[Json]:
        return self._listed(_retrying(lambda: self._transport.get_state(self.arn, self.token, marker)))

    def _listed(self, page: Json) -> list[Json]:
        return [*(page.get("Operations") or ()), *self._pages(page.get("NextMarker"))]


def _by_id(operations: list[Json]) -> dict[str, Record]:
    return {wire["Id"]: Record(wire, IN_SECONDS) for wire in operations}


def _retrying(call: Callable[[], Json]) -> Json:
    for delay in _RETRY_DELAYS:
        try:
            return call()
        except ServiceError as error:
            if error.reaction is not Reaction.RETRY_CALL:
                raise
        time.sleep(delay)
    return call()
