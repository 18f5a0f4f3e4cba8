"""Small container tasks, run by Proofmark and by Harbor on the same Podman."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import PEERS, PROOFMARK, Cost, environment, in_turns, measure, summary

TASKS = 20
AT_ONCE = 2
HARBOR = PEERS / "harbor"
# Harbor's containers sleep through SIGTERM. Podman 4.3 does not wait for them, but an engine that
# did would cost Harbor ten seconds a task. Nor do they need a network: Proofmark's have none.
OVERLAY = {"services": {"main": {"stop_signal": "SIGKILL", "network_mode": "none"}}}


def write_tasks() -> None:
    for n in range(TASKS):
        task = Path(f"tasks/task-{n}")
        (task / "environment").mkdir(parents=True)
        test = f"grep -cx {n} /tmp/answer >/logs/verifier/reward.txt"
        files = {
            "task.toml": '[environment]\ndocker_image = "localhost/test/debian"\n',
            "instruction.md": f"Write {n} to /tmp/answer.\n",
            "solution/solve.sh": f"#!/bin/sh\necho {n} >/tmp/answer\n",
            "tests/test.sh": f"#!/bin/sh\n{test}\n",
        }
        for name, text in files.items():
            (task / name).parent.mkdir(exist_ok=True)
            (task / name).write_text(text)


def engine() -> dict[str, str]:
    return {name: os.environ[name] for name in ("CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")}


@contextmanager
def docker_api() -> Iterator[str]:
    """Podman behind Docker's API. Its CPU time and memory are not counted against Harbor."""
    socket = Path("podman.sock").resolve()
    address = f"unix://{socket}"
    command = ["podman", "system", "service", "--time=0", address]
    with subprocess.Popen(command, env=environment(Path.cwd()) | engine()) as service:
        try:
            deadline = time.monotonic() + 30
            while not socket.exists():
                assert service.poll() is None and time.monotonic() < deadline, "No Podman service."
                time.sleep(0.05)
            yield address
        finally:
            service.terminate()


def proofmark() -> Cost:
    variables = engine() | {"PROOFMARK_CONTAINER_ENGINE": "podman"}
    cost = measure(PROOFMARK, "run", "tasks", "--jobs", AT_ONCE, exits=0, **variables)
    assert summary()["totals"]["pass"] == TASKS, cost.said[-2000:]
    return cost


def harbor(address: str) -> Cost:
    """As on Docker, since on Podman 4.3 its `--env podman` needs the slower podman-compose."""
    overlay = Path("overlay.json").resolve()
    overlay.write_text(json.dumps(OVERLAY))
    shutil.rmtree("jobs", ignore_errors=True)
    variables = {
        "PATH": f"{HARBOR / 'bin'}:{environment(Path.cwd())['PATH']}",
        "DOCKER_HOST": address,
        "DOCKER_CONFIG": str(HARBOR / "docker"),
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    # With --no-delete it still removes each container, but leaves images alone.
    options = "--path tasks --agent oracle --env docker --no-delete --quiet".split()
    options += ["--n-concurrent", str(AT_ONCE), "--extra-docker-compose", str(overlay)]
    cost = measure(HARBOR / "bin/harbor", "run", *options, exits=0, **variables)
    results = [json.loads(path.read_text()) for path in Path("jobs").glob("*/*/result.json")]
    verdicts = [result["exception_info"] or result["verifier_result"] for result in results]
    assert verdicts == [{"rewards": {"reward": 1}}] * TASKS, verdicts
    return cost


def container_tasks() -> None:
    write_tasks()
    with docker_api() as address:
        ours, theirs = in_turns(3, proofmark, lambda: harbor(address))
    print(f"Proofmark: {ours}")
    print(f"Harbor: {theirs}: {theirs.wall / ours.wall:.1f}x the time")
