"""Each load case at full size, beside a tenth of it. docs/limits.md has the figures."""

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


def measure_each(lines: dict[str, list[object]]) -> dict[str, Cost]:
    return {name: measure(PROOFMARK, *words) for name, words in lines.items()}


def whole_store() -> dict[str, Cost]:
    return measure_each(
        {
            "history": ["history"],
            "indexed history": ["history"],
            "export --all": ["export", "--all"],
        }
    )


def from_stored(suite: Suite, run: Path, trial: str) -> dict[str, Cost]:
    """The commands that start from a run. Those that write other reports come last."""
    # A new check, so that no stored result will do.
    cases = [
        case | {"checks": [*case.get("checks", []), {"not": {"output_contains": "Sorry"}}]}
        for case in suite["cases"]
    ]
    Path("stricter.json").write_text(json.dumps({"name": "suite", "cases": cases}))
    shutil.rmtree("after", ignore_errors=True)
    costs = measure_each(
        {
            "audit": ["audit", run],
            "verify --reports": ["verify", run, "--reports", ".proofmark/reports"],
            "show": ["show", run],
            "show a trial": ["show", run, trial],
            "diff": ["diff", f"{run.name}:{trial}", f"{run.name}:{trial}"],
            "checkout": ["checkout", run, trial, "after"],
            "rerun": ["rerun", run, trial],
            "regrade": ["regrade", run, "stricter.json", "--jobs", 16],
            "run --reuse": ["run", "suite.json", "--reuse", run, "--jobs", 16],
        }
    )
    assert all(trial["reused_from"] for trial in summary()["trials"])
    return costs


def commands(suite: Suite) -> dict[str, Cost]:
    shutil.rmtree(".proofmark", ignore_errors=True)
    costs = {"run": run_suite(suite, "--jobs", 16)}
    whole = Path(".proofmark/runs", summary()["run"])
    costs |= whole_store() | from_stored(suite, whole, summary()["trials"][-1]["id"])
    costs["report"] = measure(PROOFMARK, "report", whole)
    costs["compare"] = measure(PROOFMARK, "compare", whole, whole)
    # As if it had been killed when it was nine tenths written.
    (whole / "seal.json").unlink()
    os.truncate(whole / "events.jsonl", (whole / "events.jsonl").stat().st_size * 9 // 10)
    costs["resume"] = measure(PROOFMARK, "run", "--resume", whole, "--jobs", 16)
    shutil.rmtree(".proofmark")
    for shard in ("1/2", "2/2"):
        run_suite(suite, "--jobs", 16, "--shard", shard)
    costs["merge"] = measure(PROOFMARK, "merge", *Path(".proofmark/runs").iterdir())
    return costs


def print_growth(small: dict[str, Cost], large: dict[str, Cost]) -> None:
    for name, cost in large.items():
        print(f"{name}: {cost}: {cost.cpu / small[name].cpu:.1f}x the CPU of a tenth", flush=True)


def grows(suite_of: Callable[[int], Suite], size: int) -> None:
    print_growth(commands(suite_of(size // 10)), commands(suite_of(size)))


def many_trials() -> None:
    grows(lambda count: rows(count, {"script": [{"say": "Hi."}]}), 40_000)


def large_outputs() -> None:
    grows(lambda count: rows(count, {"script": [{"say": "{{ n }}{{ ' word' * 40000 }}"}]}), 1500)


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

    grows(suite, 20_000)


def many_runs() -> None:
    def store(count: int) -> dict[str, Cost]:
        shutil.rmtree(".proofmark", ignore_errors=True)
        suite = rows(50, {"script": [{"say": "Hi."}]})
        for _ in range(count):
            run_suite(suite)
        pooled = run_suite(suite, "--baseline", f"last:{count}")
        return whole_store() | {"--baseline last:N": pooled}

    print_growth(store(30), store(300))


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


main(
    many_trials,
    large_outputs,
    long_conversation,
    large_workspace,
    many_runs,
    many_processes,
    floods,
)
