"""A provider or a collector on loopback, whose replies a limit chooses."""

import json
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from limits_rig import OPENED, Json

ARRIVALS = Path("arrivals")


@dataclass
class Reply:
    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


def serving(replies: Sequence[Reply], after: int = 0) -> str:
    """Returns its URL. The last reply repeats.

    Its backlog is full for `after` seconds, so the kernel drops each try to connect.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            reply = replies[min(len(arrivals()), len(replies) - 1)]
            with ARRIVALS.open("a") as file:
                print(time.monotonic(), file=file)
            kind, body = "application/json", json.dumps(reply.body)
            if "alt=sse" in self.path:
                kind, body = "text/event-stream", f"data: {body}\n\n"
            self.send_response_only(reply.status)
            for name, value in (reply.headers | {"Content-Type": kind}).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    def serve() -> None:
        is_over.wait(after)
        server.serve_forever()

    ARRIVALS.touch()
    is_over = threading.Event()
    server = OPENED.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    if after:
        server.socket.listen(0)
        socket.create_connection(("127.0.0.1", server.server_port)).close()
    threading.Thread(target=serve).start()
    OPENED.callback(server.shutdown)
    OPENED.callback(is_over.set)
    return f"http://127.0.0.1:{server.server_port}"


def arrivals() -> list[float]:
    """When each request came, in seconds."""
    return [float(line) for line in ARRIVALS.read_text().split()]


def chat() -> Reply:
    message = {"role": "assistant", "content": "Hi."}
    return Reply(200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


def gemini(finish: str = "STOP", text: str = "Hi.") -> Reply:
    content = {"role": "model", "parts": [{"text": text}]}
    return Reply(200, {"candidates": [{"content": content, "finishReason": finish}]})
