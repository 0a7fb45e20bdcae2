"""A directory's table on loopback, kept by moto. moto's own server would need Flask."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import boto3
import botocore.session
from botocore.config import Config
from moto.core.request import Request
from moto.dynamodb.responses import DynamoHandler
from werkzeug import Response
from werkzeug.serving import WSGIRequestHandler, make_server


@dataclass
class Table:
    name: str
    url: str
    client: Any
    calls: Counter[str]
    """By name, such as GetItem, from any process."""


class _Quiet(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        pass


def loopback_client(service: str, url: str) -> Any:
    """It reads no profile of the machine's."""
    core = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    core.set_config_variable("config_file", os.devnull)
    core.set_config_variable("credentials_file", os.devnull)
    session = boto3.Session("testing", "testing", region_name="us-east-1", botocore_session=core)
    return session.client(service, endpoint_url=url, config=Config(proxies={}))


@contextmanager
def start_table() -> Iterator[Table]:
    calls, lock = Counter[str](), threading.Lock()

    def answer(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        request = Request(environ)
        request.from_wsgi_server = True
        with lock:  # moto does not make a conditional write atomic
            calls[request.headers["X-Amz-Target"].rpartition(".")[2]] += 1
            status, headers, body = DynamoHandler.dispatch(request, request.url, request.headers)
        return Response(body, status, headers)(environ, start_response)

    server = make_server("127.0.0.1", 0, answer, threaded=True, request_handler=_Quiet)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    name, url = f"directory-{uuid4()}", f"http://127.0.0.1:{server.port}"
    try:
        with closing(loopback_client("dynamodb", url)) as client:
            client.create_table(
                TableName=name,
                BillingMode="PAY_PER_REQUEST",
                AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
                KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            )
            yield Table(name, url, client, calls)
    finally:
        server.shutdown()
        thread.join()
