"""The transport that signs and sends calls itself, which spares a cold start the building of a client."""

import http.client
import io
import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import urllib3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import create_urllib3_context, get_cert_path

from durable_execution.protocol import attempts, failures, limits
from durable_execution.protocol.settings import Credentials, Endpoint
from durable_execution.protocol.transport import ServiceError
from durable_execution.serialization.json_text import object_in

_EXECUTIONS = "/2025-12-01/durable-executions"


class _Request(AWSRequest):  # type: ignore[misc]
    @property
    def body(self) -> bytes | None:
        # The base class prepares a whole second request just to return its body.
        data: bytes | None = self.data
        return data


class _TimedReader(io.RawIOBase):
    """Gives each read no more than what is left of the attempt."""

    def __init__(self, raw: Any, sock: socket.socket) -> None:
        self._raw = raw
        self._sock = sock
        self._read_timeout = sock.gettimeout() or attempts.ATTEMPT_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := attempts.seconds_left()) < self._read_timeout:
            self._sock.settimeout(left)
        count: int | None = self._raw.readinto(buffer)
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), sock))  # type: ignore[assignment,unused-ignore]


class DirectTransport:
    def __init__(
        self,
        endpoint: Endpoint,
        credentials: Callable[[], Credentials],
        *,
        connect_timeout: float,
        read_timeout: float,
        connections: int,
    ) -> None:
        self._endpoint = endpoint
        self._credentials = credentials
        self._connect_timeout = connect_timeout
        self._read_timeout = read_timeout
        self._pool_options: dict[str, Any] = {
            "maxsize": connections,
            "retries": urllib3.Retry(False),
        }
        scheme, _, host = endpoint.url.partition("://")
        self._host = host.removesuffix(":443" if scheme == "https" else ":80")
        if scheme == "https":
            context = create_urllib3_context()
            context.load_verify_locations(get_cert_path(endpoint.ca_bundle or True))
            self._pool_options["ssl_context"] = context
        self._pool = self._new_pool()

    def checkpoint(self, execution_arn: str, request: bytes) -> dict[str, Any]:
        return self._call("POST", f"{_EXECUTIONS}/{quote(execution_arn, safe='')}/checkpoint", request)

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> dict[str, Any]:
        query = f"CheckpointToken={quote(checkpoint_token, safe='')}"
        if marker:
            query += f"&Marker={quote(marker, safe='')}"
        query += f"&MaxItems={limits.PAGE_ITEMS}"
        return self._call("GET", f"{_EXECUTIONS}/{quote(execution_arn, safe='')}/state?{query}", None)

    def drop_connections(self) -> None:
        old, self._pool = self._pool, self._new_pool()
        old.close()

    def _new_pool(self) -> urllib3.HTTPConnectionPool:
        pool = urllib3.connection_from_url(self._endpoint.url, **self._pool_options)
        pool.ConnectionCls = type("Connection", (pool.ConnectionCls,), {"response_class": _TimedResponse})
        return pool

    def _call(self, method: str, target: str, body: bytes | None) -> dict[str, Any]:
        try:
            headers = self._headers(method, target, body)
            timeout = urllib3.Timeout(attempts.seconds_left(), self._connect_timeout, self._read_timeout)
            response = self._pool.urlopen(
                method, target, body, headers, redirect=False, assert_same_host=False, timeout=timeout
            )
        except Exception as error:  # credential providers share no base class with urllib3's errors
            raise failures.unanswered(error) from error
        reply = object_in(response.data)
        if response.status >= 300:
            raise _refusal(response.status, response.headers.get("x-amzn-ErrorType"), reply, response.data)
        if reply is None:
            raise failures.unreadable()
        return reply

    def _headers(self, method: str, target: str, body: bytes | None) -> dict[str, str]:
        signed = {"Host": self._host} if body is None else {"Host": self._host, "Content-Type": "application/json"}
        request = _Request(method, self._endpoint.url + target, signed, body)
        SigV4Auth(self._credentials(), "lambda", self._endpoint.region).add_auth(request)
        headers = dict(request.headers.items())
        headers["User-Agent"] = "durable-execution-python"
        # Lambda detects recursive loops by this header, which every AWS SDK passes on.
        if (trace_id := os.environ.get("_X_AMZN_TRACE_ID")) and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
            headers["X-Amzn-Trace-Id"] = quote(trace_id, safe="-=;:+&[]{}\"',")
        return headers


def _refusal(status: int, error_type: str | None, reply: dict[str, Any] | None, body: bytes) -> ServiceError:
    if reply is None:  # a gateway's page, say
        reply = {"message": body[:500].decode(errors="replace")}
    # The protocol allows "namespace#Code:details", in the header or else in the body.
    code = str(error_type or reply.get("code") or reply.get("__type") or status).partition(":")[0].rpartition("#")[2]
    return failures.refused(status, code, str(reply.get("message") or reply.get("Message") or ""))
