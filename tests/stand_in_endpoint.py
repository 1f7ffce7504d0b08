"""An OpenAI-compatible server on loopback, whose replies a test decides.

with stand_in(lambda body: "A dog.") as server:
    Endpoint(server.url, "any").ask(...)
assert len(server.requests) == 1
"""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


@dataclass
class Reply:
    text: str | None = ""  # the model's answer or, with a status other than 200, the error's message
    status: int = 200  # 0 hangs up without a reply
    headers: dict = field(default_factory=dict)
    finish_reason: str = "stop"
    message: dict = field(default_factory=dict)  # further fields of the message, such as `refusal`
    raw: str | None = None  # a whole body, in place of the usual one

    def body(self):
        if self.raw is not None:
            return self.raw
        if self.status != 200:
            return json.dumps({"error": {"message": self.text}})
        message = {"role": "assistant", "content": self.text, **self.message}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return json.dumps({"object": "chat.completion", "choices": [choice], "usage": usage})


def parts_of(body):
    contents = [message["content"] for message in body["messages"]]
    return [part for c in contents for part in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]


def text_of(body):
    """All the text of a request."""
    return "\n".join(part["text"] for part in parts_of(body) if part["type"] == "text")


def images_of(body):
    """The images of a request. The last is the one to caption."""
    urls = [part["image_url"]["url"] for part in parts_of(body) if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = self.server.decide(body) if self.path == "/v1/chat/completions" else Reply("Not found", 404)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not reply.status:
            return
        data = reply.body().encode()
        with suppress(ConnectionError):  # The client may have been killed.
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, decide):
        super().__init__(("127.0.0.1", 0), Handler)
        self.decide, self.requests, self.headers = decide, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


@contextmanager
def stand_in(decide=lambda body: "A picture."):
    """Yield a server with its `url`, and the bodies (`requests`) and `headers` of the requests that it has had.

    `decide` takes a request's body and returns a text or a `Reply`. It runs in several threads at once.
    """
    with Server(decide) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
