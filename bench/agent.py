"""An ACP agent that does one thing to excess, given as a habit and an amount.

frames N, frame BYTES, message BYTES: its answer is so many frames, or one frame or text so long.
lines N, bytes N: it writes so much in all, most of it as plain output.
calls N: it begins so many tool calls, and finishes none.
unread N: it stops reading, fills its input's pipe with one reply, and asks for so many more.
nests LEVELS, batches LEVELS: it writes a tool call's frame, or a list with a frame, so deep.
wakes, ponders, sleeps or lingers SECONDS: it waits before it reads the handshake, before it
answers that, in its turn, or before a last frame once its input has ended.
floods WHAT: it never stops writing.
"""

import json
import sys
import time
from collections.abc import Iterable, Iterator

habit, amount = sys.argv[1:]


def frame(**fields: object) -> str:
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")) + "\n"


def update(name: str, **fields: object) -> str:
    params = {"sessionId": "s", "update": {"sessionUpdate": name, **fields}}
    return frame(method="session/update", params=params)


def chunk(text: str) -> str:
    return update("agent_message_chunk", content={"type": "text", "text": text})


def call(number: int, **arguments: object) -> str:
    given = {"command": "true", **arguments}
    return update("tool_call", toolCallId=f"c{number}", kind="execute", rawInput=given)


def nested(levels: int) -> str:
    return "[" * levels + "0" + "]" * levels


def letters(size: int) -> Iterator[str]:
    return ("x" * min(1 << 20, left) for left in range(size, 0, -1 << 20))


def turn() -> Iterable[str]:
    match habit:
        case "frames":
            return map(chunk, map("w{} ".format, range(int(amount))))
        case "frame":
            head, tail = chunk("@").split("@")
            return [head, *letters(int(amount) - len(head + tail.strip())), tail]
        case "message":
            return map(chunk, letters(int(amount)))
        case "calls":
            return [*map(call, range(int(amount))), chunk("Hi.")]
        case "unread":
            ids = ["x" * (2 << 20), *range(int(amount))]
            return [*(frame(id=it, method="_unknown") for it in ids), chunk("Hi.")]
        case "nests":
            # The frame has four levels of its own.
            return [call(0, deep="@").replace('"@"', nested(int(amount) - 4)), chunk("Hi.")]
        case "batches":
            return [f"[{chunk('Hi.').strip()},{nested(int(amount) - 1)}]\n"]
        case "lines":
            # Three replies and the answer are lines too.
            return ["noise\n" * (int(amount) - 4), chunk("Hi.")]
        case "bytes":
            # Those four take under 500 bytes.
            noise = letters(int(amount) - 500)
            sys.stdout.writelines(f"{line[1:]}\n" for line in noise)
    return [chunk("w0 ")]


def wait_if(waiting: str) -> None:
    if habit == waiting:
        time.sleep(float(amount))


wait_if("wakes")
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "initialize":
        wait_if("ponders")
    if request.get("method") == "session/prompt":
        wait_if("sleeps")
        while habit == "floods":
            text = {"frames": chunk("x"), "line": "x" * 100}.get(amount, "noise " * 20 + "\n")
            (sys.stderr if amount == "stderr" else sys.stdout).write(text * 1000)
        sys.stdout.writelines(turn())
    result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    print(frame(id=request.get("id"), result=result), end="", flush=True)
    if request.get("method") == "session/prompt" and habit == "unread":
        time.sleep(60)
if habit == "lingers":
    time.sleep(float(amount))
    print(chunk("Trailing."), end="")
