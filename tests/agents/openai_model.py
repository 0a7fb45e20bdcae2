"""A model on loopback that speaks Chat Completions and Responses, and does what the last question spells out.

"shout:a shout:b | pay:c" calls two tools at once, then a third, and then answers "re: " and their results. A question
with no colon is answered at once. Call ids count from 0 after each question, so they repeat between runs.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.libraries.model import Model, text_in


class ScriptedModel(Model):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.reset()

    def reset(self):
        self.asked.clear()
        self.requests = []
        self.refusals = []
        """(status, headers) for the next requests."""
        self.stalls = self.cuts = 0
        """How many of the next streams wait for the client to hang up, or end, after their first token."""
        self.hung_up = threading.Event()
        self.reuses_ids = False

    def reply_to(self, request):
        """Text, or a list of (id, name, arguments)."""
        items = request.get("messages") or request["input"]
        last = max(index for index, item in enumerate(items) if item.get("role") == "user")
        question = text_in(items[last]["content"])
        results = [
            text_in(item.get("output") or item.get("content"))
            for item in items[last:]
            if item.get("role") == "tool" or item.get("type", "").endswith("call_output")
        ]
        self.asked[question, len(results)] += 1
        made = 0
        for stage in question.split("|") if ":" in question else ():
            calls = [word.split(":", 1) for word in stage.split()]
            if made == len(results):
                return [
                    (f"call{number}", name, json.dumps({"input": value} if value else {}))
                    for number, (name, value) in enumerate(calls, 0 if self.reuses_ids else made)
                ]
            made += len(calls)
        return " ".join(["re:", *(results or [question])])

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # connections are kept alive, as a real server's are
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        if server.refusals:
            status, headers = server.refusals.pop(0)
            return self._send(status, {"error": {"message": "refused"}}, headers)
        whole, events = (_chat if "messages" in request else _responses)(server.reply_to(request), request)
        if not request.get("stream"):
            return self._send(200, whole, {})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            if server.cuts:
                server.cuts -= 1
                return None
            if server.stalls:
                server.stalls -= 1
                with contextlib.suppress(ConnectionError):
                    self.rfile.read(1)
                return server.hung_up.set()
        return self.wfile.write(b"data: [DONE]\n\n")

    def _send(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _chat(reply, request):
    envelope = {"id": "chat", "created": 1, "model": request["model"]}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
    if isinstance(reply, str):
        message, deltas = {"content": reply}, [{"content": reply[:3]}, {"content": reply[3:]}]
    else:
        calls = [
            {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (call_id, name, arguments) in enumerate(reply)
        ]
        message, deltas = {"tool_calls": calls}, [{"tool_calls": calls}]
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    choices = [*({"index": 0, "delta": delta} for delta in deltas), {"index": 0, "delta": {}, "finish_reason": "stop"}]
    chunks = [{**envelope, "object": "chat.completion.chunk", "choices": [each]} for each in choices]
    chunks[-1]["usage"] = usage
    return {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage}, chunks


def _responses(reply, request):
    usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        output = [{"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content}]
        events = [{"type": "response.output_text.delta", "delta": part} for part in (reply[:3], reply[3:])]
    else:
        custom = {tool["name"] for tool in request["tools"] if tool["type"] == "custom"}
        output = [
            {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": arguments}
            if name in custom
            else {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
            for call_id, name, arguments in reply
        ]
        events = []
    whole = {"id": "resp", "object": "response", "status": "completed", "output": output, "usage": usage}
    return whole, [*events, {"type": "response.completed", "response": whole}]
