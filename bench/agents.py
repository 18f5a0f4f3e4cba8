"""What Proofmark adds to an agent, to a command and to a model's first token."""

import json
import os
import sys
from pathlib import Path

from measure import HERE, Cost, in_turns, measure, model_server, run_suite, summary

TRIALS = 50
# Each bare agent has a fresh home and workspace, which are removed, as a trial's are.
BARE = """
home=$(mktemp -d) && mkdir "$home/work" && cd "$home/work" &&
HOME=$home "$0" -p Go. --model=claude-sonnet-4-5 --allowedTools=Bash </dev/null &&
test -e ran.txt && rm -r "$home"
"""


def bare_claude_code(url: str) -> Cost:
    install = max(Path(os.environ["PROOFMARK_HOME"], "runtimes/claude-code").glob("[0-9]*"))
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    Path("numbers").write_text("1\n" * TRIALS)
    each = ["xargs", "--arg-file=numbers", "--max-procs=2", "--max-args=1", "sh", "-c", BARE]
    cost = measure(*each, install / "node_modules/.bin/claude", exits=0, **variables)
    assert cost.said.count("pong") == TRIALS, cost.said
    return cost


def claude_code() -> None:
    """One-tool trials, two at a time, beside the agent's own headless command."""
    checks = [{"file_exists": "ran.txt"}, {"output_equals": "pong"}]
    with model_server() as url:
        suite = {
            "runtimes": ["claude-code"],
            "models": ["local/claude-sonnet-4-5"],
            "providers": {"local": {"wire": "anthropic", "base_url": url}},
            "cases": [{"id": "a", "prompt": "Go.", "checks": checks}],
        }
        ours, theirs = in_turns(
            3,
            lambda: run_suite(suite, "--jobs", 2, "--repeats", TRIALS),
            lambda: bare_claude_code(url),
        )
    print(f"Proofmark: {ours}; bare: {theirs}: {ours.wall / theirs.wall - 1:+.1%}")


def confinement() -> None:
    """A trial of one command and one check, in each sandbox and in none."""
    script = [{"shell": "touch made"}, {"say": "Done."}]
    case = {"id": "a", "prompt": "Go.", "script": script, "checks": [{"command": "test -e made"}]}

    def under(sandbox: str) -> Cost:
        return run_suite({"cases": [case]}, "--jobs", 1, "--repeats", TRIALS, "--sandbox", sandbox)

    bare, *confined = in_turns(
        5, lambda: under("none"), lambda: under("bubblewrap"), lambda: under("landlock")
    )
    print(f"none: {1000 * bare.wall / TRIALS:.1f} ms a trial")
    for name, cost in zip(("bubblewrap", "landlock"), confined, strict=True):
        print(f"{name}: {1000 * (cost.wall - bare.wall) / TRIALS:+.1f} ms")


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
