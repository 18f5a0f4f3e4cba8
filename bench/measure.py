"""Runs commands in a scratch folder with a clean environment, and measures them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROOFMARK = os.environ["PROOFMARK"]
PEERS = Path(os.environ["PEERS"])
CLIENTS = ("claude", "codex", "opencode", "gemini", "qwen", "grok")


@dataclass
class Cost:
    wall: float
    cpu: float
    """Of the process and its descendants."""
    mib: float
    """The peak of the largest of them."""
    said: str

    def __str__(self) -> str:
        return f"{self.wall:.2f} s, {self.cpu:.2f} CPU s, {self.mib:.0f} MiB"


def environment(home: Path) -> dict[str, str]:
    folders = [Path(folder) for folder in os.environ["PATH"].split(":")]
    clean = [
        str(f)
        for f in folders
        if f.name != "shims" and not any((f / name).exists() for name in CLIENTS)
    ]
    return {
        "PATH": ":".join(clean),
        "HOME": str(home),
        "PROOFMARK_HOME": os.environ["PROOFMARK_HOME"],
    }


def measure(*command: object, exits: int = 0, **variables: str) -> Cost:
    """Through GNU time, since a child's peak would otherwise start at this process's size."""
    words = ["/usr/bin/time", "--quiet", "--format=%M", "--output=.peak", *map(str, command)]
    with open(".said", "w") as said:
        began = time.perf_counter()
        process = subprocess.Popen(
            words,
            env=environment(Path.cwd()) | variables,
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    output = Path(".said").read_text(errors="replace")
    assert process.returncode == exits, f"{command} exited {process.returncode}:\n{output[-3000:]}"
    return Cost(
        wall, usage.ru_utime + usage.ru_stime, int(Path(".peak").read_text()) / 1024, output
    )


def in_turns(rounds: int, *works: Callable[[], Cost]) -> list[Cost]:
    """The median cost of each. They take turns, so that a busy moment falls on all."""

    def median(costs: tuple[Cost, ...]) -> Cost:
        wall, cpu, mib = (
            statistics.median(getattr(cost, part) for cost in costs)
            for part in ("wall", "cpu", "mib")
        )
        return Cost(wall, cpu, mib, "")

    taken = [[work() for work in works] for _ in range(rounds)]
    return [median(costs) for costs in zip(*taken, strict=True)]


def run_suite(suite: dict[str, Any], *options: object, exits: int = 0, **variables: str) -> Cost:
    Path("suite.json").write_text(json.dumps(suite))
    return measure(PROOFMARK, "run", "suite.json", *options, exits=exits, **variables)


def summary() -> Any:
    return json.loads(Path(".proofmark/reports/summary.json").read_text())


def agent(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-S", str(HERE / "agent.py"), *map(str, arguments)]
    return {"name": "-".join(map(str, arguments)), "backend": "acp", "config": {"command": command}}


@contextmanager
def model_server() -> Iterator[str]:
    """In a process of its own, whose work is nobody's cost."""
    with subprocess.Popen(
        [sys.executable, HERE / "server.py"], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        finally:
            server.kill()


def main(*works: Callable[[], None]) -> None:
    for work in works:
        if work.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"## {work.__name__}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                work()
                os.chdir("/")
