"""Bedrock's ConverseStream on loopback, for Strands' default model."""

import json
import struct
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Bedrock(ThreadingHTTPServer):
    """Throttles its first request, ends the next one early, and streams "Hello" to the others."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Converse)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = 0


class _Converse(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests += 1
        throttled = self.server.requests == 1
        self.send_response_only(429 if throttled else 200)
        if throttled:
            self.send_header("x-amzn-ErrorType", "ThrottlingException")
            self.send_header("Retry-After", "300")
        self.end_headers()
        if throttled:
            self.wfile.write(b"{}")
            return
        self.send("messageStart", role="assistant")
        for delta in ({"reasoningContent": {"text": "H"}}, {"reasoningContent": {"text": "m"}}):
            self.send("contentBlockDelta", contentBlockIndex=0, delta=delta)
        self.send("contentBlockStop", contentBlockIndex=0)
        if self.server.requests == 2:
            return
        for letter in "Hello":
            self.send("contentBlockDelta", contentBlockIndex=1, delta={"text": letter})
        self.send("contentBlockStop", contentBlockIndex=1)
        self.send("messageStop", stopReason="end_turn")
        self.send("metadata", usage={"inputTokens": 3, "outputTokens": 7, "totalTokens": 10}, metrics={"latencyMs": 1})

    def send(self, kind, **event):
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name, 7, len(value), value)
            for name, value in ((b":message-type", b"event"), (b":event-type", kind.encode()))
        )
        body = json.dumps(event).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
        self.wfile.write(frame + struct.pack(">I", zlib.crc32(frame)))
