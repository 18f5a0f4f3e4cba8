"""A model that answers at once, on a port that it prints.

Chat Completions says "pong", or stalls, drips, floods or pauses for the models of those names.
For `bytes-N` its stream has N bytes, and for `http-STATUS-N` it first fails N times.
Messages and Responses call the shell once, and then say "pong".
Gemini's `continues-N` takes N responses over one reply.
"""

import asyncio
import json
from itertools import count
from typing import Any

COMMAND = "echo ran > ran.txt"
# The seconds between the first token of a model that pauses and the rest.
PAUSE = 0.05
Json = dict[str, Any]
failures = count()


def chat(request: Json) -> list[Json]:
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    key, kind = (
        ("delta", "chat.completion.chunk")
        if request.get("stream")
        else ("message", "chat.completion")
    )
    choice = {"index": 0, key: {"role": "assistant", "content": "pong"}, "finish_reason": "stop"}
    return [
        {"id": "1", "object": kind, "created": 1, "model": "m", "choices": [choice], "usage": usage}
    ]


def messages(request: Json) -> list[Json]:
    if request.get("tools") and '"tool_result"' not in json.dumps(request["messages"]):
        block: Json = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
        stop = "tool_use"
    else:
        block, delta, stop = (
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": "pong"},
            "end_turn",
        )
    usage = {"input_tokens": 9, "output_tokens": 1}
    message = {
        "id": f"msg_{stop}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(request: Json) -> list[Json]:
    if any(item.get("type") == "function_call_output" for item in request["input"]):
        item: Json = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "pong"}],
        }
    else:
        item = {
            "type": "function_call",
            "call_id": "c",
            "name": "exec_command",
            "arguments": json.dumps({"cmd": COMMAND}),
        }
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    return [
        {"type": "response.created", "response": {"id": "1"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": {"id": "1", "status": "completed", "output": [item], "usage": usage},
        },
    ]


def gemini(request: Json) -> list[Json]:
    sent = int(request.get("continuationToken", 0)) + 1
    candidate = {"content": {"role": "model", "parts": [{"text": "pong"}]}, "finishReason": "STOP"}
    if sent < int(request["model"].removeprefix("continues-")):
        candidate |= {"finishReason": "CONTINUATION", "continuationToken": str(sent)}
    return [{"candidates": [candidate]}]


def said(text: str) -> str:
    return event({"choices": [{"index": 0, "delta": {"content": text}}]})


def filler(size: int) -> str:
    """Events of that many bytes in all."""
    piece = said("x" * 4000)
    whole, rest = divmod(size - len(said("")), len(piece))
    return piece * whole + said("x" * rest)


def event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
    if not head.startswith("post"):
        return writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    request = json.loads(await reader.readexactly(int(head.split("content-length:")[1].split()[0])))
    path = head.split()[1]
    if "/models/" in path:
        model, _, method = path.rpartition("/")[2].partition(":")
        request |= {"model": model, "stream": method.startswith("stream")}
    habit, *amounts = request["model"].split("-")
    if habit == "http" and next(failures) < int(amounts[1]):
        return writer.write(f"HTTP/1.1 {amounts[0]} No\r\nContent-Length: 0\r\n\r\n".encode())
    kind = "text/event-stream" if request.get("stream") else "application/json"
    opening = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n"
    if request["model"] in ("stalls", "drips", "floods"):
        writer.write(f"{opening}\r\n".encode())
        piece = said("x" * 100).encode()
        while True:
            writer.write(piece * (1000 if request["model"] == "floods" else 1))
            await writer.drain()
            await asyncio.sleep({"stalls": 3600, "drips": 0.1, "floods": 0}[request["model"]])
    wires = {"/chat/": chat, "/responses": responses, "/models/": gemini}
    reply = next((wire for part, wire in wires.items() if part in path), messages)(request)
    body = "".join(map(event, reply)) if request.get("stream") else json.dumps(reply[0])
    body += "data: [DONE]\n\n" if request.get("stream") and "/chat/" in path else ""
    if habit == "bytes":
        body = filler(int(amounts[0]) - len(body)) + body
    head = f"{opening}Content-Length: {len(body)}\r\n\r\n"
    if request["model"] == "pauses":
        first = said("pong")
        writer.write(f"{opening}Content-Length: {len(first + body)}\r\n\r\n{first}".encode())
        await asyncio.sleep(PAUSE)
        head = ""
    writer.write(f"{head}{body}".encode())


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            await answer(reader, writer)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
