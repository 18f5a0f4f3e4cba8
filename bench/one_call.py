"""Trials that make one model call and touch no file."""

import json
import shutil
from pathlib import Path

from measure import PEERS, PROOFMARK, Cost, in_turns, measure, model_server, run_suite, summary

INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import includes

@task
def ping():
    rows = csv_dataset("rows.csv", FieldSpec(input="question", target="answer"))
    return Task(dataset=rows, scorer=includes())
"""


def our_trials(url: str, count: int, *options: str) -> Cost:
    Path("rows.csv").write_text(
        "question,answer\n" + "".join(f"ping {n},pong\n" for n in range(count))
    )
    case = {
        "dataset": "rows.csv",
        "prompt": "{{ question }}",
        "checks": [{"output_contains": "{{ answer }}"}],
    }
    suite = {"harness": "no-tool", "models": ["openai/m"], "cases": [case]}
    variables = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy-key"}
    cost = run_suite(suite, "--jobs", 16, *options, exits=0, **variables)
    assert summary()["totals"]["pass"] == count
    return cost


def promptfoo(url: str) -> Cost:
    config = {
        "prompts": ["{{question}}"],
        "providers": ["openai:chat:m"],
        "tests": "file://rows.csv",
        "defaultTest": {"assert": [{"type": "contains", "value": "{{answer}}"}]},
    }
    Path("promptfoo.json").write_text(json.dumps(config))
    # Each round starts with an empty database.
    shutil.rmtree(".promptfoo", ignore_errors=True)
    variables = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING")}
    variables |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy-key"}
    options = "eval -c promptfoo.json -j 16 --no-cache --no-table --no-progress-bar".split()
    cost = measure(PEERS / "node_modules/.bin/promptfoo", *options, exits=0, **variables)
    assert "2,000 passed" in cost.said, cost.said[-2000:]
    return cost


def inspect(url: str) -> Cost:
    Path("ping.py").write_text(INSPECT_TASK)
    options = "eval ping.py --model openai-api/local/m --max-connections 16 --display plain".split()
    variables = {"LOCAL_BASE_URL": f"{url}/v1", "LOCAL_API_KEY": "dummy-key"}
    cost = measure(PEERS / "inspect/bin/inspect", *options, exits=0, **variables)
    assert "2,000 samples" in cost.said and "1.000" in cost.said, cost.said[-2000:]
    return cost


def peers() -> None:
    with model_server() as url:
        ours, *others = in_turns(
            3, lambda: our_trials(url, 2000), lambda: promptfoo(url), lambda: inspect(url)
        )
    print(f"Proofmark: {ours}")
    for name, theirs in zip(("promptfoo", "Inspect AI"), others, strict=True):
        cpu, memory = theirs.cpu / ours.cpu, theirs.mib / ours.mib
        print(f"{name}: {theirs}: {cpu:.0f}x the CPU, {memory:.1f}x the memory")


def scaling() -> None:
    """200,000 trials beside 2,000, and then their regrade and their reuse beside their run."""
    with model_server() as url:
        (small,) = in_turns(3, lambda: our_trials(url, 2000))
        ran = our_trials(url, 200_000)
        first = summary()["run"]
        reused = our_trials(url, 200_000, "--reuse", first)
    assert all(trial["reused_from"] == first for trial in summary()["trials"])
    regraded = measure(PROOFMARK, "regrade", first, "suite.json")
    assert summary()["totals"]["pass"] == 200_000
    print(f"2,000: {small}; 200,000: {ran}: {ran.mib / small.mib:.1f}x the memory")
    for name, cost in (("regrade", regraded), ("--reuse", reused)):
        print(f"{name}: {cost}: {cost.wall / ran.wall:.2f}x the time of the run")
