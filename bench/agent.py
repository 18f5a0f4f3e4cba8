"""An ACP agent that does one thing to excess, given as a habit and an amount.

frames N, frame BYTES, message BYTES: its answer is so many frames, or one frame or text so long.
lines N, bytes N: it writes so much in all, most of it as plain output.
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


def chunk(text: str) -> str:
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return frame(method="session/update", params={"sessionId": "s", "update": update})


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
if habit == "lingers":
    time.sleep(float(amount))
    print(chunk("Trailing."), end="")
