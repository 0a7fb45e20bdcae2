"""A loopback server that records requests and gives scripted replies."""

import json
import ssl
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SHUT_RDWR

ARN = "arn:aws:lambda:us-east-1:123456789012:function:orders:$LATEST/durable-execution/order-7/abc"
TOKEN = "a+b/c=="
FIELDS = {
    "CheckpointToken": TOKEN,
    "Updates": [{"Id": "1", "Type": "STEP", "Action": "SUCCEED", "Payload": '"café"'}],
    "ClientToken": "once",
}
REQUEST = json.dumps(FIELDS).encode()
REPLY = {"CheckpointToken": "next", "NewExecutionState": {"Operations": []}}


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int


def answer(status, body, headers=None):
    """A reply for `Server.replies`. A body that is not bytes is sent as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def send(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **(headers or {})}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(data)

    return send


def hang_up(handler):
    handler.connection.shutdown(SHUT_RDWR)
    handler.close_connection = True


def stay_silent(handler):
    handler.rfile.read()  # returns when the client gives up


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.request_seen = Request(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.requests.append(self.request_seen)
        (self.server.replies.popleft() if self.server.replies else answer(200, REPLY))(self)

    do_GET = do_POST = do_CONNECT = serve

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    daemon_threads = False
    request_queue_size = 64

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.replies = deque()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self._connections = []
        self._thread = threading.Thread(target=self.serve_forever, args=(0.005,))
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self._thread.join()
        self.close_connections()
        self.server_close()

    def process_request(self, request, client_address):
        self._connections.append(request)
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients hang up
            raise

    def close_connections(self):
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(SHUT_RDWR)
