"""Proofmark beside its peers. docs/speed.md has the method and the figures."""

import json
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

from measure import HERE, PROOFMARK, Cost, agent, main, measure, model_server, run_suite, summary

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
    cost = run_suite(suite, "--jobs", 16, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="dummy-key")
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
    with model_server() as url:
        small, large = in_turns(5, lambda: our_trials(url, 2000), lambda: our_trials(url, 20000))
    cpu, memory = large.cpu / small.cpu, large.mib / small.mib
    print(f"2,000 trials: {small}; 20,000: {large}: {cpu:.1f}x the CPU, {memory:.2f}x the memory")


def million_frames() -> None:
    ran = run_suite(
        {"runtimes": [agent("frames", 1_000_000)], "cases": [{"id": "a", "prompt": "Go."}]}
    )
    (log,) = Path(".proofmark/runs").glob("*/events.jsonl")
    print(f"run: {ran}; its log has {log.stat().st_size >> 20} MiB")
    verified, hashed = in_turns(
        5,
        lambda: measure(PROOFMARK, "verify", "latest"),
        lambda: measure("openssl", "dgst", "-sha256", log),
    )
    print(f"verify: {verified}; openssl: {hashed}: {verified.wall / hashed.wall:.1f}x the time")
    columns = "seq: 'BIGINT', ts: 'TIMESTAMPTZ', kind: 'TEXT', source: 'TEXT', "
    columns += "trial: 'TEXT', data: 'JSON', raw: 'JSON'"
    query = f"COPY (FROM read_ndjson('{log}', columns={{{columns}}})) "
    query += "TO 'duck.parquet' (COMPRESSION zstd)"
    python = os.environ["PROOFMARK_TEST_PYTHON"]
    exported, copied = in_turns(
        5,
        lambda: measure(PROOFMARK, "export", "latest", "--format", "parquet"),
        lambda: measure(python, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", query),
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


def excess(runtime: str, url: str, trials: int) -> tuple[float, float]:
    """In ms: the bare agent's time, and what a trial adds, with its share of the whole command."""
    wire, base, model = {
        "claude-code": ("anthropic", url, "claude-sonnet-4-5"),
        "codex": ("responses", f"{url}/v1", "gpt-5.5"),
    }[runtime]
    checks = [{"file_exists": "ran.txt"}, {"output_equals": "pong"}]
    suite = {
        "runtimes": [runtime],
        "models": [f"local/{model}"],
        "providers": {"local": {"wire": wire, "base_url": base}},
        "cases": [{"id": "a", "prompt": "Go.", "checks": checks}],
    }
    ours = 1000 * run_suite(suite, "--jobs", 1, "--repeats", trials).wall / trials
    theirs = 1000 * statistics.mean(bare(runtime, url).wall for _ in range(trials))
    return theirs, ours - theirs


def overhead() -> None:
    with model_server() as url:
        for runtime, (trials, rounds) in product(("claude-code", "codex"), ((5, 41), (1, 61))):
            # An agent's time drifts by more than is being measured, so rounds are paired.
            times, added = zip(*(excess(runtime, url, trials) for _ in range(rounds)), strict=True)
            low, middle, high = statistics.quantiles(added, n=4)
            print(
                f"{runtime}, {trials} to a run: bare {statistics.median(times):.0f} ms;",
                f"a trial adds {middle:+.0f} ms (quartiles {low:+.0f} and {high:+.0f})",
            )


def containers() -> None:
    """What a trial adds to the engine's own start and stop of a container."""
    image = "localhost/test/debian"
    engine = {name: os.environ[name] for name in ("CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")}
    engine["PROOFMARK_CONTAINER_ENGINE"] = "podman"
    case = {
        "id": "a",
        "prompt": "Go.",
        "files": {"given": "text"},
        "script": [{"shell": "cp given made"}, {"say": "Done."}],
        "checks": [{"command": "test -s made"}],
    }
    start = ["podman", "run", "--rm", "--network=none", image, "true"]

    def paired(trials: int) -> tuple[float, float]:
        suite = {"image": image, "cases": [case]}
        ours = run_suite(suite, "--jobs", 1, "--repeats", trials, exits=0, **engine).wall / trials
        theirs = statistics.mean(measure(*start, exits=0, **engine).wall for _ in range(trials))
        return 1000 * theirs, 1000 * (ours - theirs)

    for trials in (5, 1):
        times, added = zip(*(paired(trials) for _ in range(15)), strict=True)
        low, middle, high = statistics.quantiles(added, n=4)
        print(
            f"{trials} to a run: `podman run` {statistics.median(times):.0f} ms;",
            f"a trial adds {middle:+.0f} ms (quartiles {low:+.0f} and {high:+.0f})",
        )


def translation() -> None:
    """What the gateway adds to the first token of a 100 KB request to a Chat provider."""
    with model_server() as url:
        command = [sys.executable, str(HERE / "first_token.py"), url]
        suite = {
            "providers": {"local": {"wire": "chat", "base_url": f"{url}/v1"}},
            "models": ["local/pauses"],
            "runtimes": [{"name": "timer", "backend": "command", "config": {"command": command}}],
            "cases": [{"id": "a", "prompt": "Go."}],
        }
        # The agent must reach the provider too.
        run_suite(suite, "--sandbox", "none")
    for wire, figures in json.loads(summary()["trials"][0]["output"]).items():
        low, middle, high = figures["added"]
        print(
            f"from {wire}: {middle:+.1f} ms (quartiles {low:+.1f} and {high:+.1f});",
            f"the first token came {figures['lead']:.0f} ms before the end",
        )


def history() -> None:
    """Over 1,000 runs of 200 trials, beside DuckDB's answer from the same runs' Parquet export."""
    case = {"prompt": "Go.", "script": [{"say": "Yes."}], "checks": [{"output_contains": "Yes"}]}
    suite = {"harness": "no-tool", "cases": [{"id": f"c{n}", **case} for n in range(200)]}
    for _ in range(1000):
        run_suite(suite)
    ask = [PROOFMARK, "history", "--format", "json"]
    first = measure(*ask)
    assert json.loads(first.said)["cases"][0]["strip"] == "." * 1000
    measure(PROOFMARK, "export", "--all", "--out", "all")
    query = "select \"case\", list(status order by run_id) from 'all/trials.parquet' group by all"
    python = os.environ["PROOFMARK_TEST_PYTHON"]
    script = "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()"
    ours, theirs = in_turns(5, lambda: measure(*ask), lambda: measure(python, "-c", script, query))
    print(f"first: {first}; indexed: {ours}")
    print(f"DuckDB: {theirs}: {ours.wall / theirs.wall:.2f}x the time")


main(history, peers, scaling, million_frames, overhead, containers, translation)
