"""What a limit is, how it is tried, and the parts that the tables of limits share."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import HERE, PROOFMARK, Cost, measure, summary

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
Json = dict[str, Any]
HI = {"say": "Hi."}
EXITS = {"pass": 0, "fail": 1, "timeout": 1, "refused": 2, "error": 3, "unsupported": 3}
EXITS |= {"unwritten": 4, "cancelled": 130}
# What one try has opened, such as a server.
OPENED = ExitStack()


@dataclass
class Job:
    """Proofmark's arguments, and a command to put before it."""

    words: Sequence[object]
    under: Sequence[object] = ()
    variables: dict[str, str] = field(default_factory=dict)
    has_gate: bool = False
    """Its exit code is then not its trials' status."""


@dataclass
class Past:
    """What the manual promises past a limit."""

    status: str
    cause: str = ""
    """A pattern for the trial's reason, or for the message of a refusal."""
    sign: Callable[[], bool] | None = None
    """Holds past the limit, and not within it."""
    leaves: Callable[[], bool] = lambda: True


@dataclass
class Limit:
    name: str
    sizes: Sequence[int]
    """The first is within the limit, and the others are past it."""
    job: Callable[[int], Job]
    """Writes its files to the current folder."""
    past: Past
    within: str = "pass"
    slow: bool = False
    seconds: int = 120
    memory: int = GIB


def edge(most: int, *far: int) -> list[int]:
    return [most, most + 1, *far]


def attempt(limit: Limit, size: int) -> Cost:
    is_past = size != limit.sizes[0]
    status, cause = (limit.past.status, limit.past.cause) if is_past else (limit.within, "")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), OPENED:
        job = limit.job(size)
        caps = ["timeout", "--kill-after=10", limit.seconds, "prlimit", f"--data={limit.memory}"]
        try:
            command = [*caps, *job.under, PROOFMARK, *job.words]
            cost = measure(*command, exits=EXITS[status], **job.variables)
        except AssertionError as error:
            ending = str(error).rpartition(") exited ")[2]
            raise AssertionError(f"wanted {status}, but it exited {ending}") from None
        reason = cost.said
        has_trials = status != "refused" and job.words[0] == "run" and "--dry-run" not in job.words
        if has_trials and not job.has_gate:
            trials = summary()["trials"]
            reason = trials[0]["reason"] or ""
            assert {trial["status"] for trial in trials} == {status}, f"not {status}: {reason}"
        assert re.search(cause, reason), f"wanted the cause `{cause}`, but got: {reason}"
        sign = limit.past.sign
        assert not sign or sign() == is_past, f"its sign is {'absent' if is_past else 'there'}"
        assert not is_past or limit.past.leaves(), "it did not leave what it should"
        return cost


def holds(limit: Limit) -> bool:
    """Tries every size, and prints one line."""
    parts, held = [], True
    for size in limit.sizes:
        try:
            cost = attempt(limit, size)
            parts.append(f"{size:,} in {cost.wall:.2f} s and {cost.mib:.0f} MiB")
        except (AssertionError, OSError, subprocess.SubprocessError) as error:
            parts.append(f"{size:,} FAILED: {' '.join(str(error).split())[:500]}")
            held = False
    print(f"{limit.name}: {'; '.join(parts)}", flush=True)
    return held


def write(path: str, content: str | bytes) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def suite(case: Json | None = None, **keys: object) -> Json:
    return {"cases": [{"id": "a", "prompt": "Go.", "script": [HI]} | (case or {})], **keys}


def run(case: Json | None = None, *options: object, **keys: object) -> Job:
    return Job(["run", write("suite.json", json.dumps(suite(case, **keys))), *options])


def validate(case: Json | None = None, **keys: object) -> Job:
    return Job(["validate", write("suite.json", json.dumps(suite(case, **keys)))])


def harness(**keys: object) -> Json:
    return {"inherits": "permissive", **keys}


def shell(line: str) -> Json:
    """The keys of a case whose agent runs this line."""
    return {"script": [{"shell": line}, HI]}


def peer(*arguments: object) -> list[str]:
    return [sys.executable, "-S", str(HERE / "limits_peer.py"), *map(str, arguments)]


def refused(cause: str) -> Past:
    return Past("refused", cause)


def error(cause: str) -> Past:
    return Past("error", cause)


def noted(sign: Callable[[], bool]) -> Past:
    """The trial still passes."""
    return Past("pass", sign=sign)


def logged(pattern: str) -> Callable[[], bool]:
    def search() -> bool:
        (log,) = Path(".proofmark/runs").glob("*/events.jsonl")
        return subprocess.run(["grep", "-qE", "-e", pattern, log]).returncode == 0

    return search


def nothing_large_is_kept() -> bool:
    return sum(file.stat().st_size for file in Path(".proofmark/runs").rglob("*")) < MIB


def output() -> str:
    """The first trial's answer."""
    return str(summary()["trials"][0]["output"])


def said() -> str:
    """What Proofmark printed."""
    return Path(".said").read_text()


def rows(count: int) -> Json:
    """The keys of a case that stands for that many, each with its number as `n`."""
    table = write("rows.csv", "n\n" + "".join(f"{n}\n" for n in range(count)))
    return {"dataset": table, "id": "{{ n }}"}
