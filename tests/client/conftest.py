import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tuneyard import Client


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes


class Script:
    """A server that gives prepared replies, for what the real one can't be made to do on cue."""

    def __init__(self):
        self.replies = []
        self.seen = []

    def reply(self, body, status=200, headers=None, cut_after=None):
        kind = "application/json" if status < 400 else "application/problem+json"
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": kind}
        self.replies.append((status, headers or {}, body, cut_after))

    def hang_up(self):
        self.replies.append(None)

    def answer(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        self.seen.append(Seen(handler.command, handler.path, dict(handler.headers), body))
        if reply := self.replies.pop(0):
            status, headers, body, cut_after = reply
            handler.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                handler.send_header(name, value)
            handler.end_headers()
            handler.wfile.write(body[:cut_after])
        handler.connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def script():
    script = Script()
    methods = {
        f"do_{method}": lambda handler: script.answer(handler) for method in ("GET", "HEAD", "POST", "PATCH", "DELETE")
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), methods)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with Client(f"http://127.0.0.1:{server.server_port}", "a-key") as script.client:
            yield script
        server.shutdown()
