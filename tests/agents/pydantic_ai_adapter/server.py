"""The loopback model, with several turns, streamed tool calls, refusals, and connections that are kept alive."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.libraries.model import Model

from .script import answer

_PATIENCE = 20


class Server(Model):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Chat
        self.refusals = []
        """A status and headers for each of the next requests."""
        self.endings = []
        """For each of the next streams: "stall", "break" or "end" cleanly, after its first piece."""
        self.hung_up = threading.Event()

    def reply_to(self, request):
        messages = request["messages"]
        last = max(index for index, message in enumerate(messages) if message["role"] == "user")
        results = [message["content"] for message in messages[last:] if message["role"] == "tool"]
        self.asked[messages[last]["content"], len(results)] += 1
        if isinstance(said := answer(messages[last]["content"], results), str):
            return {"role": "assistant", "content": said}
        calls = [
            {"index": index, "id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
            for index, (id, tool, args) in enumerate(said)
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    def handle_error(self, *_):
        """Clients that are never closed reset their connections."""


class _Chat(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.reply_to(request)
        envelope = {"id": "chat", "created": 1, "model": request["model"]}
        if self.server.refusals:
            status, headers = self.server.refusals.pop(0)
            self._send(status, headers, [json.dumps({"error": {"message": "refused"}})])
        elif request.get("stream"):
            self._stream({**envelope, "object": "chat.completion.chunk"}, message)
        else:
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            self._send(200, {}, [json.dumps({**envelope, "object": "chat.completion", "choices": choices})])

    def _stream(self, envelope, message):
        text = message["content"]
        deltas = [{"content": text[:3]}, {"content": text[3:]}] if text else [message]
        choices = [
            *({"index": 0, "delta": delta} for delta in deltas),
            {"index": 0, "delta": {}, "finish_reason": "stop"},
        ]
        pieces = [*(json.dumps({**envelope, "choices": [choice]}) for choice in choices), "[DONE]"]
        ending = self.server.endings.pop(0) if self.server.endings else None
        self._send(200, {"Content-Type": "text/event-stream"}, [f"data: {piece}\n\n" for piece in pieces], ending)

    def _send(self, status, headers, pieces, ending=None):
        if ending == "end":
            pieces, ending = pieces[:1], None
        self.send_response(status)
        for header in {"Content-Type": "application/json", "Content-Length": len("".join(pieces)), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write("".join(pieces[:1] if ending else pieces).encode())
        self.close_connection = ending is not None
        if ending == "stall":
            self.connection.settimeout(_PATIENCE)
            with contextlib.suppress(ConnectionError):
                self.connection.recv(1)
            self.server.hung_up.set()

    def log_message(self, *_):
        pass
