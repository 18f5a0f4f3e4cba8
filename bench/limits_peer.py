"""The other party of a limit: a user's program, an HTTP service or an MCP server."""

import json
import os
import socket
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen


def padded(value: object, size: int) -> bytes:
    """As JSON of at least that size, with its `@` drawn out."""
    text = json.dumps(value).encode()
    return text.replace(b"@", b"x" * max(1, size - len(text) + 1))


def asks(times: int, size: int) -> None:
    messages = [{"role": "user", "content": "@"}]
    body = padded({"model": os.environ["PROOFMARK_MODEL"], "messages": messages}, size)
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    for _ in range(times):
        urlopen(Request(url, body, headers)).read()
    print("Hi.")


def persists(times: int, pause: int) -> None:
    """Asks that often, with so many seconds between, whatever the answers are."""
    for n in range(times):
        time.sleep(pause if n else 0)
        with suppress(HTTPError):
            asks(1, 0)


def tunnel(port: int, seconds: int) -> tuple[socket.socket, str]:
    """A connection through the proxy, and the proxy's answer."""
    proxy, target = urlsplit(os.environ["HTTP_PROXY"]), f"127.0.0.1:{port}"
    call = socket.create_connection((proxy.hostname, proxy.port or 80), timeout=seconds)
    call.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
    return call, call.recv(1000).decode()


def waits(port: int) -> None:
    began = time.monotonic()
    print(tunnel(port, 60)[1], f"after {time.monotonic() - began:.0f} seconds")


def connects(times: int, holds: int, *ports: int) -> None:
    """Through the proxy, to each port in turn. It prints the proxy's last answer."""
    held = []
    for n in range(times):
        call, answer = tunnel(ports[n % len(ports)], 5)
        held.append(call)
        if not holds:
            held.pop().close()
    print(answer)


def serves(size: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Length", str(size))
            self.end_headers()
            self.wfile.write(b"x" * size)

    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


def mcp(tools: int, size: int, listing_seconds: int, call_seconds: int) -> None:
    """`size` is that of a call's reply, with its newline."""
    for request in map(json.loads, sys.stdin):
        method, result = request.get("method"), {}
        if method == "initialize":
            result["protocolVersion"] = request["params"]["protocolVersion"]
            result |= {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        elif method == "tools/list":
            time.sleep(listing_seconds)
            schema = {"type": "object"}
            result["tools"] = [{"name": f"t{n}", "inputSchema": schema} for n in range(tools)]
        elif method == "tools/call":
            time.sleep(call_seconds)
            result["content"] = [{"type": "text", "text": "@"}]
        if "id" in request:
            unknown = {"error": {"code": -32601, "message": "No such method."}}
            reply = {"jsonrpc": "2.0", "id": request["id"]}
            reply |= {"result": result} if result else unknown
            sys.stdout.buffer.write(padded(reply, size - 1) + b"\n")
            sys.stdout.buffer.flush()


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
