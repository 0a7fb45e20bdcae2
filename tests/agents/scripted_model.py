"""A loopback model for the Strands and LangGraph tests, whose questions say which tools to call."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from tests.libraries.model import Model, serving, text_in

from .loopback import clients_reach


class ScriptedModel(Model):
    """To "look_up:a refund:b" it calls those tools, with ids that repeat in each turn. Then it recites the results."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Chat
        self.requests = []
        self.refusals = {}
        """The status, headers and perhaps error code for the request with that index."""
        self.stalls_at = None
        """The index of a request that gets one token, and then nothing until its client hangs up."""
        self.keeps = {}
        """For the request with that index, how many events its stream has before it ends cleanly."""
        self.hung_up = threading.Event()
        self.on_request = lambda request: None

    def reply_to(self, request):
        messages = request["messages"]
        start = max(index for index, message in enumerate(messages) if message["role"] == "user")
        question, results = text_of(messages[start]), list(map(text_of, messages[start + 2 :]))
        if question == "ramble":
            return {"content": "x" * 300_000}
        if results or ":" not in question:
            return {"content": f"re: {', '.join(results or [question])}"[:300]}
        properties = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request["tools"]}
        calls = []
        for index, (name, value) in enumerate(word.split(":", 1) for word in question.split()):
            argument = next(iter(properties[name]["properties"])) if name in properties else "order"
            function = {"name": name, "arguments": json.dumps({argument: value})}
            calls.append({"index": index, "id": f"call-{index}", "type": "function", "function": function})
        return {"content": None, "tool_calls": calls}

    def handle_error(self, *_):
        """Clients that are never closed reset their connections."""


def text_of(message):
    return text_in(message["content"])


class _Chat(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # connections are kept alive, as a real server's are
    disable_nagle_algorithm = True

    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        index = len(model.requests)
        model.requests.append(request)
        model.on_request(request)
        if index in model.refusals:
            status, headers, *code = model.refusals[index]
            return self.begin(status, headers, body={"error": {"message": "Refused", "code": "".join(code)}})
        reply = {"role": "assistant", **model.reply_to(request)}
        reason = "tool_calls" if "tool_calls" in reply else "stop"
        if not request.get("stream"):
            return self.begin(200, {}, body=envelope("chat.completion", message=reply, finish_reason=reason))
        text = reply["content"]
        deltas = [{**reply, "content": piece} for piece in (text[:3], text[3:])] if text else [reply]
        events = [*(chunk(delta=delta) for delta in deltas), chunk(delta={}, finish_reason=reason), "[DONE]"]
        pieces = [f"data: {event}\n\n".encode() for event in events[: model.keeps.get(index)]]
        self.begin(200, {"Content-Type": "text/event-stream", "Content-Length": sum(map(len, pieces))})
        if index != model.stalls_at:
            return self.wfile.write(b"".join(pieces))
        self.wfile.write(pieces[0])
        self.connection.settimeout(20)
        self.rfile.read(1)
        return model.hung_up.set()

    def begin(self, status, headers, body=None):
        data = json.dumps(body).encode() if body else b""
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


def chunk(**choice):
    return json.dumps(envelope("chat.completion.chunk", **choice))


def envelope(kind, **choice):
    return {"id": None, "object": kind, "created": 1, "model": "m", "choices": [{"index": 0, **choice}]}


@pytest.fixture(name="model")
def model_fixture(monkeypatch, tmp_path):
    """Any OpenAI client that a test makes reaches it."""
    with serving(ScriptedModel()) as model, clients_reach(model, monkeypatch, tmp_path):
        settings = {"OTEL_SDK_DISABLED": "true", "OPENAI_API_BASE": model.url, "LANGSMITH_ENDPOINT": model.url}
        settings |= dict.fromkeys(("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false")
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield model
