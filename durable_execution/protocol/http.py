"""The transport that a handler uses unless it is given a client.

botocore and urllib3 are imported as Lambda initialises, or elsewhere at the first call. A client is built only for
settings that need one.
"""

import os
import threading
import time
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, cast

from durable_execution.protocol import attempts, settings
from durable_execution.protocol.settings import Credentials
from durable_execution.protocol.transport import ServiceError, Transport

CONNECT_TIMEOUT = 5.0
READ_TIMEOUT = 15.0
IDLE_SECONDS = 60.0
"""A connection can die unnoticed while the sandbox is frozen, and finding that out would take a whole read timeout."""
CONNECTIONS = 64
"""How many are kept for reuse. Further concurrent calls open their own rather than wait."""

_Send = Callable[[Transport], dict[str, Any]]

_cache_lock = threading.Lock()


def default_transport() -> Transport:
    """The process's transport for the settings now in force. Ask once per invocation; this does no network I/O."""
    key = os.getpid(), settings.fingerprint()  # a forked child must not share its parent's sockets
    with _cache_lock:
        return _transport_for(key)


def prepare_default_transport() -> None:
    """Does all of the first call's work that needs no network."""
    from durable_execution.protocol import direct  # noqa: F401

    if credentials := settings.environment_credentials():  # others may have to be fetched
        cast(_DefaultTransport, default_transport())._ready(credentials)


@lru_cache(maxsize=1)
def _transport_for(key: Hashable) -> Transport:
    return _DefaultTransport()


class _Route(NamedTuple):
    transport: Transport
    drop_connections: Callable[[], None]


class _DefaultTransport:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._route: _Route | None = None
        self._credentials: Credentials | None = None
        self._last_used = 0.0

    def checkpoint(self, execution_arn: str, request: bytes) -> dict[str, Any]:
        return self._call(lambda transport: transport.checkpoint(execution_arn, request))

    def get_state(self, execution_arn: str, checkpoint_token: str, marker: str) -> dict[str, Any]:
        return self._call(lambda transport: transport.get_state(execution_arn, checkpoint_token, marker))

    def _call(self, send: _Send) -> dict[str, Any]:
        if credentials := settings.environment_credentials():
            return self._send(send, credentials)
        # Other credentials may have to be fetched first, which takes as long as their provider likes.
        return attempts.within_limit(lambda: self._send(send, None))

    def _send(self, send: _Send, credentials: Credentials | None) -> dict[str, Any]:
        route = self._ready(credentials)
        try:
            return send(route.transport)
        except ServiceError as error:
            if error.status == 0:
                self._distrust(route, error)
            raise

    def _distrust(self, route: _Route, error: ServiceError) -> None:
        from durable_execution.protocol.failures import EXPIRED_CREDENTIALS

        with self._lock:
            route.drop_connections()  # whatever killed one has probably killed the idle ones too
            if error.code in EXPIRED_CREDENTIALS and self._route is route and self._credentials is None:
                self._route = None  # a provider would go on offering them until the time that it was told

    def _ready(self, credentials: Credentials | None) -> _Route:
        with self._lock:
            now = time.time()  # the monotonic clock need not count the time spent in a snapshot
            if self._route is None or credentials != self._credentials:
                self._route, self._credentials = _open_route(credentials), credentials
            elif now - self._last_used > IDLE_SECONDS:
                self._route.drop_connections()
            self._last_used = now
            return self._route


def _open_route(credentials: Credentials | None) -> _Route:
    from botocore.utils import get_environ_proxies

    from durable_execution.protocol import failures

    try:
        endpoint = settings.plain_endpoint()
        if endpoint is None or get_environ_proxies(endpoint.url).get(endpoint.url.partition(":")[0]):
            return _client_route()
        return _direct_route(endpoint, credentials)
    except Exception as error:  # bad settings raise botocore's errors, ValueError or OSError
        raise failures.unanswered(error) from error


def _direct_route(endpoint: settings.Endpoint, credentials: Credentials | None) -> _Route:
    from durable_execution.protocol.direct import DirectTransport

    transport = DirectTransport(
        endpoint,
        (lambda: credentials) if credentials else configured_session().get_credentials().get_frozen_credentials,
        connect_timeout=CONNECT_TIMEOUT,
        read_timeout=READ_TIMEOUT,
        connections=CONNECTIONS,
    )
    return _Route(transport, transport.drop_connections)


def _client_route() -> _Route:
    from durable_execution.protocol.boto import BotoTransport

    client = configured_session().create_client("lambda")
    return _Route(BotoTransport(client), client.close)


def configured_session() -> Any:
    """A botocore session that has a region and credentials."""
    from botocore.config import Config
    from botocore.exceptions import NoCredentialsError, NoRegionError
    from botocore.session import Session

    session = Session()
    # As the session's default, this also bounds the STS calls that renew a role's credentials.
    session.set_default_client_config(
        Config(
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=READ_TIMEOUT,
            max_pool_connections=CONNECTIONS,
            retries={"mode": "standard", "total_max_attempts": 1},
        )
    )
    if not session.get_config_variable("region"):
        # botocore itself does not read AWS_REGION, though other AWS SDKs do.
        if not (region := os.environ.get("AWS_REGION")):
            raise NoRegionError()
        session.set_config_variable("region", region)
    # A client built without credentials would never look for them again.
    if session.get_credentials() is None:
        raise NoCredentialsError()
    return session
