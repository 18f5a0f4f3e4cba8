"""Gives an instrumented binary a mix of usual work, from which the compiler learns what is hot.

Usage: train.py BINARY. It needs git, and no runtime, key or network.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BINARY = Path(sys.argv[1]).resolve()
BENCH = Path(__file__).resolve().parent.parent / "bench"
Json = dict[str, Any]


def proofmark(*words: object, check: bool = True, **variables: str) -> None:
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), **variables}
    command = [str(BINARY), *map(str, words)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if check and done.returncode:
        sys.exit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")


def run_and_read(suite: Json, *options: object, **variables: str) -> None:
    """Runs a suite bare, which works on any machine, and then each command that reads a run."""
    Path("suite.yaml").write_text(json.dumps(suite))
    run = ["run", "suite.yaml", *options]
    # A machine may have no sandbox.
    proofmark(*run, check=False, **variables)
    run += ["--sandbox", "none"]
    proofmark(*run, check=True, **variables)
    proofmark(*run, "--reuse", "latest", check=True, **variables)
    proofmark("regrade", "latest", "suite.yaml", "--sandbox", "none", check=True, **variables)
    proofmark("verify", "latest")
    proofmark("export", "latest", "--format", "parquet")
    proofmark("history", "--format", "json")


def questions(url: str) -> None:
    rows = "".join(f'"What follows ping, for the {n}th time?",pong\n' for n in range(2500))
    Path("rows.csv").write_text(f"input,target\n{rows}")
    checks = [{"output_contains": "{{ target }}"}, {"output_matches": "^p"}]
    case = {"dataset": "rows.csv", "prompt": "Answer this: {{ input }}", "checks": checks}
    suite = {"harness": "no-tool", "models": ["openai/gpt-5", "openai/unlisted"], "cases": [case]}
    run_and_read(suite, "--jobs", 8, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="training-key")


def formats(url: str) -> None:
    wires = ["anthropic", "responses"]
    suite = {
        "providers": {wire: {"wire": wire, "base_url": f"{url}/v1"} for wire in wires},
        "models": [f"{wire}/m" for wire in wires],
        "cases": [{"id": "a", "prompt": "Go. " * 5000, "checks": [{"output_equals": "pong"}]}],
    }
    run_and_read(suite, "--repeats", 50)


def repository() -> None:
    for n in range(3000):
        path = Path(f"project/{n // 40}/{n}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{line} = {n * line}\n" for line in range(200)))
    git = "git -c user.name=A -c user.email=a@a.invalid -c commit.gpgsign=false -c gc.auto=0"
    commit = f"git init -q && {git} add . && {git} commit -qm All"
    subprocess.run(commit, shell=True, cwd="project", check=True)
    script = [{"shell": "echo fixed >> 0/1.py; cat 0/*"}, {"say": "Done."}]
    checks = [{"changed_only": ["0/1.py"]}, {"command": "grep -q fixed 0/1.py"}]
    case = {"prompt": "Go.", "workspace": "project", "script": script, "checks": checks}
    cases = [{"id": "plain", **case}, {"id": "set-up", "setup": "touch made", **case}]
    run_and_read({"cases": cases}, "--repeats", 6)


def stream() -> None:
    command = [sys.executable, "-S", str(BENCH / "agent.py"), "frames", "100000"]
    runtime = {"name": "talker", "backend": "acp", "config": {"command": command}}
    run_and_read({"runtimes": [runtime], "cases": [{"id": "a", "prompt": "Go."}]})


with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen(
        [sys.executable, BENCH / "server.py"], stdout=subprocess.PIPE, text=True
    ) as server,
):
    try:
        assert server.stdout
        address = f"http://127.0.0.1:{server.stdout.readline().strip()}"
        os.chdir(folder)
        questions(address)
        formats(address)
        repository()
        stream()
    finally:
        server.kill()
