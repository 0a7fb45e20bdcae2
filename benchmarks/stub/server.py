"""A minimal loopback stand-in for Lambda's durable execution API. Prints its port, then serves.

Service routes: CheckpointDurableExecution and GetDurableExecutionState (signatures are not checked).
Control routes, all POST with a JSON body:
  /control/create   {input, latency_ms, page, faults, clone, delayed_ack} -> {arn}
  /control/event    {arn} -> the next invocation event (retires the previous token)
  /control/advance  {arn} -> {woke}, after a jump to the next timer
  /control/stats    {arn} -> calls, updates, bytes and operation counts seen
clone copies that arn's history. Headers are ACKed at once unless delayed_ack is set; with it, a
client that lacks TCP_NODELAY and writes the body separately stalls about 40 ms a call.
A fault is {"kind": K, "at": N, "count": 1} or {"kind": K, "every": N}, over service calls from 1.
K: "throttle" (429), "500", "stale" (token refused), "lost" (applied, then answered with a 500).
"""

import contextlib
import json
import socket
import socketserver
import threading
import time
from urllib.parse import parse_qsl, unquote

from benchmarks.stub.execution import EXECUTIONS, FAULTS, INVALID, Execution, Json, Refused

LOCK = threading.Lock()


def control(name: str, args: Json) -> Json:
    if name == "create":
        execution = Execution(**args)
        EXECUTIONS[execution.arn] = execution
        return {"arn": execution.arn}
    action = {"event": Execution.event, "advance": Execution.advance, "stats": Execution.report}[name]
    return action(EXECUTIONS[args["arn"]])


def serve(execution: Execution, name: str, query: str, body: bytes) -> bytes:
    if execution.latency:
        time.sleep(execution.latency)
    with LOCK:
        execution.stats["bytes_sent"] += len(body)
        fault = execution.fault()
        if fault in (None, "lost"):
            call = {"checkpoint": execution.checkpoint, "state": execution.state}[name]
            reply = json.dumps(call(json.loads(body) if body else dict(parse_qsl(query)))).encode()
        if fault:
            raise Refused(*FAULTS[fault])
        execution.stats["bytes_received"] += len(reply)
        return reply


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            while request := self.rfile.readline():
                status, extra = 200, ""
                try:
                    reply = self.route(request)
                except (Refused, LookupError, TypeError, ValueError) as error:
                    status, kind, message = error.args if isinstance(error, Refused) else (400, INVALID, repr(error))
                    reply, extra = json.dumps({"message": message}).encode(), f"x-amzn-ErrorType: {kind}\r\n"
                head = f"HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {len(reply)}\r\n"
                self.wfile.write(f"{head}{extra}\r\n".encode() + reply)

    def route(self, request: bytes) -> bytes:
        length = 0
        while line := self.rfile.readline().strip():
            if line[:15].lower() == b"content-length:":
                length = int(line[15:])
        path, _, query = request.split()[1].decode().partition("?")
        *_, owner, name = path.split("/")
        execution = EXECUTIONS.get(unquote(owner))
        if execution and not execution.delayed_ack:
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        body = self.rfile.read(length)
        if execution:
            return serve(execution, name, query, body)
        if owner != "control":
            raise Refused(404, "ResourceNotFoundException", path)
        with LOCK:
            return json.dumps(control(name, json.loads(body))).encode()


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Connection) as server:
        print(server.server_address[1], flush=True)
        server.serve_forever()
