"""An ACP agent that does one thing to excess: `frames N`, `sleeps SECONDS` or `floods WHAT`."""

import json
import sys
import time

habit, amount = sys.argv[1:]


def frame(**fields: object) -> str:
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")) + "\n"


def chunk(text: str) -> str:
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return frame(method="session/update", params={"sessionId": "s", "update": update})


for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "session/prompt":
        if habit == "sleeps":
            time.sleep(float(amount))
        while habit == "floods":
            text = {"frames": chunk("x"), "line": "x" * 100}.get(amount, "noise " * 20 + "\n")
            (sys.stderr if amount == "stderr" else sys.stdout).write(text * 1000)
        sys.stdout.writelines(
            map(chunk, map("w{} ".format, range(int(amount) if habit == "frames" else 1)))
        )
    result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    print(frame(id=request.get("id"), result=result), end="", flush=True)
