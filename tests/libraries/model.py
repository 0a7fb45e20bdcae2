"""A chat model on loopback that speaks OpenAI's protocol, and counts what it is asked."""

import contextlib
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text_in(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Model(ThreadingHTTPServer):
    """Answers "re: TEXT". Offered a tool, it first calls that once for each word of the question."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Chat)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.asked = Counter()

    def reply_to(self, request):
        messages = request["messages"]
        question = next(message["content"] for message in messages if message["role"] == "user")
        results = [message["content"] for message in messages if message["role"] == "tool"]
        self.asked[question, len(results)] += 1
        if results or not request.get("tools"):
            return {"role": "assistant", "content": " ".join(["re:", *(results or [question])])}
        name = request["tools"][0]["function"]["name"]
        calls = [
            {"id": word, "type": "function", "function": {"name": name, "arguments": json.dumps({"word": word})}}
            for word in question.split()
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls}


class _Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.reply_to(request)
        envelope = {"id": "chat", "created": 1, "model": request["model"]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self.wfile.write(json.dumps({**envelope, "object": "chat.completion", "choices": [choice]}).encode())
            return
        for character in message["content"]:
            choice = {"index": 0, "delta": {"role": "assistant", "content": character}}
            chunk = json.dumps({**envelope, "object": "chat.completion.chunk", "choices": [choice]})
            self.wfile.write(f"data: {chunk}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(server=None):
    with server or Model() as model:
        thread = threading.Thread(target=model.serve_forever, args=(0.002,))
        thread.start()
        try:
            yield model
        finally:
            model.shutdown()
            thread.join()
