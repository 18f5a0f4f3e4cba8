"""Each load case at full size, beside a tenth of it. docs/limits.md has the figures."""

import gzip
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import PROOFMARK, Cost, agent, main, measure, model_server, run_suite, summary

Suite = dict[str, Any]
HELLO = {"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}


def rows(count: int, case: Suite) -> Suite:
    Path("rows.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(count)))
    return {"cases": [{"dataset": "rows.csv", "prompt": "Row {{ n }}.", **case}]}


def commands(suite: Suite) -> dict[str, Cost]:
    shutil.rmtree(".proofmark", ignore_errors=True)
    costs = {"run": run_suite(suite, "--jobs", 16)}
    whole = Path(".proofmark/runs", summary()["run"])
    costs["report"] = measure(PROOFMARK, "report", whole)
    costs["compare"] = measure(PROOFMARK, "compare", whole, whole)
    # As if it had been killed when it was nine tenths written.
    (whole / "seal.json").unlink()
    os.truncate(whole / "events.jsonl", (whole / "events.jsonl").stat().st_size * 9 // 10)
    costs["resume"] = measure(PROOFMARK, "run", "--resume", whole, "--jobs", 16)
    shutil.rmtree(whole)
    for shard in ("1/2", "2/2"):
        run_suite(suite, "--jobs", 16, "--shard", shard)
    costs["merge"] = measure(PROOFMARK, "merge", *Path(".proofmark/runs").iterdir())
    return costs


def grows(suite_of: Callable[[int], Suite], size: int) -> None:
    small, large = commands(suite_of(size // 10)), commands(suite_of(size))
    for name, cost in large.items():
        print(f"{name}: {cost}: {cost.cpu / small[name].cpu:.1f}x the CPU of a tenth", flush=True)


def many_trials() -> None:
    grows(lambda count: rows(count, {"script": [{"say": "Hi."}]}), 100_000)


def large_outputs() -> None:
    grows(lambda count: rows(count, {"script": [{"say": "{{ n }}{{ ' word' * 40000 }}"}]}), 5000)


def long_conversation() -> None:
    turn = {"prompt": "Go on. " * 150, "script": [{"read": "."}, {"say": "And so. " * 150}]}
    grows(lambda count: {"cases": [{"id": "a", "turns": [turn] * count}]}, 200)


def large_workspace() -> None:
    def suite(count: int) -> Suite:
        for n in range(count):
            Path(f"tree/{n // 100}").mkdir(parents=True, exist_ok=True)
            Path(f"tree/{n // 100}/{n}.txt").write_text(f"{n}\n" * 200)
        script = [{"write": {"path": "0/0.txt", "content": "new"}}, {"say": "Done."}]
        return {
            "cases": [
                HELLO
                | {"workspace": "tree", "script": script, "checks": [{"changed": ["0/0.txt"]}]}
            ]
        }

    grows(suite, 50_000)


def many_processes() -> None:
    Path("suite.json").write_text(
        json.dumps({"runtimes": [agent("sleeps", 3)], "repeats": 256, "cases": [HELLO]})
    )
    cost = measure("prlimit", "--nofile=1024", PROOFMARK, "run", "suite.json", "--jobs", 256)
    assert summary()["totals"]["pass"] == 256
    print(cost, *(line for line in cost.said.splitlines() if "warning" in line), sep="; ")


def floods() -> None:
    with model_server() as url:
        agents = [agent("floods", what) for what in ("stdout", "stderr", "line", "frames")]
        providers = [
            {"name": name, "backend": "builtin", "model": f"local/{name}"}
            for name in ("stalls", "drips", "floods")
        ]
        for runtime in agents + providers:
            shutil.rmtree(".proofmark", ignore_errors=True)
            suite = {
                "timeout": "20s",
                "providers": {"local": {"wire": "chat", "base_url": url}},
                "cases": [HELLO],
            }
            Path("suite.json").write_text(json.dumps(suite | {"runtimes": [runtime, "builtin"]}))
            cost = measure("sh", "-c", f"! {PROOFMARK} run suite.json")
            flooded, other = summary()["trials"]
            assert flooded["status"] in ("error", "timeout") and other["status"] == "pass"
            disk = sum(file.stat().st_size for file in Path(".proofmark/runs").rglob("*"))
            print(
                f"{runtime['name']}: {cost}, {disk >> 20} MiB on disk: {flooded['reason'][:90]!r}",
                flush=True,
            )


def past_limits() -> None:
    def dataset(name: str, content: bytes, prompt: str = "{{ n }}") -> str:
        Path(name).write_bytes(content)
        return json.dumps({"cases": [{"dataset": name, "prompt": prompt}]})

    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    suites = {
        "size": "cases: []\n" + "#" * (33 << 20),
        "nesting": "cases: " + "[" * 100_000,
        "aliases": f"cases: [{{vars: {{{bomb.replace(chr(10), ', ')}}}}}]",
        "trials": json.dumps({"repeats": 2_000_000, "cases": [HELLO]}),
        "rows": dataset("many.csv", b"n\n" + b"1\n" * 1_000_001),
        "a row": dataset(
            "wide.csv.gz",
            gzip.compress(b"n\n" + b"x" * (1 << 20)) + gzip.compress(b"x" * (1 << 24)) * 200,
        ),
        "a template": dataset("one.csv", b"n\n1\n", "{{ n * 30000000 }}" * 200),
    }
    for name, text in suites.items():
        Path("suite.yaml").write_text(text)
        cost = measure("prlimit", f"--data={1 << 30}", PROOFMARK, "run", "suite.yaml", exits=2)
        print(f"{name}: {cost}: {cost.said.splitlines()[0][:150]}", flush=True)


main(
    many_trials,
    large_outputs,
    long_conversation,
    large_workspace,
    many_processes,
    floods,
    past_limits,
)
