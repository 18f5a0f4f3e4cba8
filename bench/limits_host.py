"""A host that opens a detachable session, leaves it for some seconds, and comes back.

Its arguments are what it leaves (`approval`, `question` or `idle`), the seconds, and the command
that it ends with. It says to the keeper what the library would: runner/cli/src/keeper/messages.rs.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

matter, seconds, proofmark, *words = sys.argv[1:]
VERSION = subprocess.check_output([proofmark, "--version"], text=True).split()[1]
STEPS = {"approval": {"shell": "touch a"}, "question": {"ask": {"question": "Colour?"}}}
ANSWERS = {"approval": {"Approval": True}, "question": {"Question": "Teal."}}


def default_patience() -> dict[str, object]:
    """The library sends its defaults to the keeper, so the binary does not apply them itself."""
    source = (Path(__file__).resolve().parents[1] / "runner/cli/src/api/job.rs").read_text()
    found = re.findall(r"(answer|idle): Duration::from_secs\((\d+)\)", source)
    return {name: {"secs": int(secs), "nanos": 0} for name, secs in found}


def start_keeper() -> str:
    """Returns its socket."""
    commission = {
        "version": VERSION,
        "store": os.path.abspath(".proofmark"),
        "helper": proofmark,
        "manifest": {"prompt": "(session)", "harnesses": ["coding"]},
        "gate": {"allow_removed": False, "fail_inconclusive": False},
        "labels": {},
        "patience": default_patience(),
        "relays_approvals": True,
        "relays_questions": True,
    }
    command = [proofmark, "__supervise", "keep"]
    keeper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert keeper.stdin and keeper.stdout
    with keeper.stdin:
        json.dump(commission, keeper.stdin)
    said = json.loads(keeper.stdout.readline())
    assert "Ok" in said, said
    return f".proofmark/runs/.keepers/{Path(said['Ok']).name}/socket"


def send(line: TextIO, order: object) -> None:
    print(json.dumps(order), file=line, flush=True)


def hear(line: TextIO, kind: str) -> Any:
    return next(notice[kind] for notice in map(json.loads, line) if kind in notice)


def prompt(line: TextIO, *steps: object) -> None:
    send(line, {"Turn": {"branch": 0, "prompt": "Go.", "script": steps, "fork": False}})


@contextmanager
def attached(address: str) -> Iterator[TextIO]:
    with socket.socket(socket.AF_UNIX) as call:
        call.connect(address)
        with call.makefile("rw") as line:
            send(line, {"Attach": {"version": VERSION}})
            yield line


address = start_keeper()
with attached(address) as line:
    prompt(line, *([STEPS[matter]] if matter in STEPS else []), {"say": "Hi."})
    waiting = hear(line, "Waiting" if matter in STEPS else "TurnEnded")
time.sleep(float(seconds))
if not any(Path(".proofmark/runs").glob("*/seal.json")):
    with attached(address) as line:
        is_running = hear(line, "Welcome")["running"]
        if is_running:
            send(line, {"Answer": [waiting[0], ANSWERS[matter]]})
        else:
            prompt(line, {"say": "Welcome back."})
        hear(line, "TurnEnded")
        send(line, "Close")
os.execv(proofmark, [proofmark, *words])
