"""A directory's table on loopback, kept by moto. moto's own server would need Flask."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import boto3
from botocore.config import Config
from moto.dynamodb.responses import DynamoHandler
from werkzeug import Request, Response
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


def table_client(url: str) -> Any:
    session = boto3.Session("testing", "testing", region_name="us-east-1")
    return session.client("dynamodb", endpoint_url=url, config=Config(proxies={}))


@contextmanager
def start_table() -> Iterator[Table]:
    calls, lock = Counter[str](), threading.Lock()

    def answer(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        request = Request(environ)
        with lock:  # moto does not make a conditional write atomic
            calls[request.headers["X-Amz-Target"].rpartition(".")[2]] += 1
            status, headers, body = DynamoHandler.dispatch(request, request.url, request.headers)
        return Response(body, status, headers)(environ, start_response)

    server = make_server("127.0.0.1", 0, answer, threaded=True, request_handler=_Quiet)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    name, url = f"directory-{uuid4()}", f"http://127.0.0.1:{server.port}"
    try:
        with closing(table_client(url)) as client:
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
