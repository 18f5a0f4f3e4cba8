"""Proofmark beside its peers. docs/speed.md has the method and the figures."""

import json
import os
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from measure import PROOFMARK, Cost, agent, main, measure, model_server, run_suite, summary

PEERS = Path(os.environ["PEERS"])
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import includes

@task
def ping():
    rows = csv_dataset("rows.csv", FieldSpec(input="question", target="answer"))
    return Task(dataset=rows, scorer=includes())
"""


def median_of(rounds: int, work: Callable[[], Cost]) -> Cost:
    costs = [work() for _ in range(rounds)]
    wall, cpu, mib = (
        statistics.median(getattr(cost, part) for cost in costs) for part in ("wall", "cpu", "mib")
    )
    return Cost(wall, cpu, mib, "")


def our_trials(url: str, count: int) -> Cost:
    Path("rows.csv").write_text(
        "question,answer\n" + "".join(f"ping {n},pong\n" for n in range(count))
    )
    case = {
        "dataset": "rows.csv",
        "prompt": "{{ question }}",
        "checks": [{"output_contains": "{{ answer }}"}],
    }
    suite = {"harness": "no-tool", "models": ["openai/m"], "cases": [case]}
    cost = median_of(
        3,
        lambda: run_suite(
            suite, "--jobs", 16, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="dummy-key"
        ),
    )
    assert summary()["totals"]["pass"] == count
    print(f"Proofmark, {count} trials: {cost}")
    return cost


def scaling() -> None:
    with model_server() as url:
        small, large = our_trials(url, 2000), our_trials(url, 20000)
    cpu, memory = large.cpu / small.cpu, large.mib / small.mib
    print(f"Ten times the trials: {cpu:.1f}x the CPU, {memory:.2f}x the memory")


def peers() -> None:
    with model_server() as url:
        ours = our_trials(url, 2000)
        access = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "dummy-key"}
        check = {"type": "contains", "value": "{{answer}}"}
        config = {
            "prompts": ["{{question}}"],
            "providers": ["openai:chat:m"],
            "tests": "file://rows.csv",
            "defaultTest": {"assert": [check]},
        }
        Path("promptfoo.json").write_text(json.dumps(config))
        quiet = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING")}
        options = "eval -c promptfoo.json -j 16 --no-cache --no-table --no-progress-bar".split()
        promptfoo = measure(
            PEERS / "node_modules/.bin/promptfoo", *options, exits=0, **access, **quiet
        )
        assert "2,000 passed" in promptfoo.said, promptfoo.said[-2000:]
        Path("ping.py").write_text(INSPECT_TASK)
        options = (
            "eval ping.py --model openai-api/local/m --max-connections 16 --display plain".split()
        )
        inspect = measure(
            PEERS / "inspect/bin/inspect",
            *options,
            exits=0,
            LOCAL_BASE_URL=f"{url}/v1",
            LOCAL_API_KEY="dummy-key",
        )
        assert "2,000 samples" in inspect.said and "1.000" in inspect.said, inspect.said[-2000:]
    for name, theirs in (("promptfoo", promptfoo), ("Inspect AI", inspect)):
        cpu, memory = theirs.cpu / ours.cpu, theirs.mib / ours.mib
        print(f"{name}: {theirs}: {cpu:.0f}x the CPU, {memory:.1f}x the memory")


def million_frames() -> None:
    ran = run_suite(
        {"runtimes": [agent("frames", 1_000_000)], "cases": [{"id": "a", "prompt": "Go."}]}
    )
    (log,) = Path(".proofmark/runs").glob("*/events.jsonl")
    print(f"run: {ran}; its log has {log.stat().st_size >> 20} MiB")
    verified = median_of(3, lambda: measure(PROOFMARK, "verify", "latest"))
    hashed = median_of(3, lambda: measure("openssl", "dgst", "-sha256", log))
    print(f"verify: {verified}; openssl: {hashed}: {verified.wall / hashed.wall:.1f}x the time")
    exported = median_of(3, lambda: measure(PROOFMARK, "export", "latest", "--format", "parquet"))
    columns = "seq: 'BIGINT', ts: 'TIMESTAMPTZ', kind: 'TEXT', source: 'TEXT', "
    columns += "trial: 'TEXT', data: 'JSON', raw: 'JSON'"
    query = f"COPY (FROM read_ndjson('{log}', columns={{{columns}}})) "
    query += "TO 'duck.parquet' (COMPRESSION zstd)"
    python = os.environ["PROOFMARK_TEST_PYTHON"]
    copied = median_of(
        3, lambda: measure(python, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", query)
    )
    print(f"export: {exported}; DuckDB: {copied}: {exported.wall / copied.wall:.2f}x the time")


def bare(runtime: str, url: str) -> Cost:
    """The agent's own headless command, in a fresh home and workspace as a trial's are."""
    home, install = (
        Path("bare").resolve(),
        max(Path(os.environ["PROOFMARK_HOME"], "runtimes", runtime).glob("[0-9]*")),
    )
    shutil.rmtree(home, ignore_errors=True)
    (home / "work").mkdir(parents=True)
    if runtime == "claude-code":
        command = [
            *install.glob("node_modules/.bin/claude"),
            "-p",
            "Go.",
            "--model=claude-sonnet-4-5",
            "--allowedTools=Bash",
        ]
    else:
        (home / ".codex").mkdir()
        provider = f'name = "m"\nwire_api = "responses"\nbase_url = "{url}/v1"\n'
        provider += 'env_key = "ANTHROPIC_API_KEY"\n'
        quiet = "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
        (home / ".codex/config.toml").write_text(
            f'model = "gpt-5.5"\nmodel_provider = "m"\n{quiet}[model_providers.m]\n{provider}'
        )
        command = [
            install / "node_modules/.bin/codex",
            "exec",
            "--skip-git-repo-check",
            "--sandbox=danger-full-access",
            "Go.",
        ]
    variables = {
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    cost = measure("env", "--chdir", home / "work", *command, exits=0, **variables)
    assert (home / "work/ran.txt").exists() and "pong" in cost.said, cost.said
    return cost


def overhead() -> None:
    with model_server() as url:
        for runtime, wire, base, model in (
            ("claude-code", "anthropic", url, "claude-sonnet-4-5"),
            ("codex", "responses", f"{url}/v1", "gpt-5.5"),
        ):
            case = {
                "id": "a",
                "prompt": "Go.",
                "checks": [{"file_exists": "ran.txt"}, {"output_equals": "pong"}],
            }
            suite = {
                "runtimes": [runtime],
                "models": [f"local/{model}"],
                "providers": {"local": {"wire": wire, "base_url": base}},
                "cases": [case],
            }
            # In turns, so that a busy moment falls on both.
            rounds = [(run_suite(suite).wall, bare(runtime, url).wall) for _ in range(21)]
            ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
            print(f"{runtime}: {ours:.3f} s, and bare {theirs:.3f} s: {ours / theirs:.2f}x")


main(peers, scaling, million_frames, overhead)
