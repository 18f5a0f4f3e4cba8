"""The deadlines of trials, set-up, detached sessions, connections and providers."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from limits_agents import own, program, provider
from limits_mock import Reply, arrivals, chat, serving
from limits_rig import (
    HI,
    OPENED,
    Job,
    Limit,
    Past,
    edge,
    error,
    harness,
    logged,
    noted,
    output,
    peer,
    run,
    shell,
    write,
)
from limits_workspaces import IMAGE, contained, task
from measure import HERE


def left(matter: str, seconds: int) -> Job:
    return Job(["attach", "latest"], [sys.executable, HERE / "limits_host.py", matter, seconds])


def slow_listener(seconds: int) -> Job:
    """Its backlog is full for that long, so the kernel drops each try to connect."""
    listener = OPENED.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    address, port = listener.getsockname()
    OPENED.enter_context(socket.create_connection((address, port)))
    timer = threading.Timer(seconds, listener.listen, [8])
    timer.start()
    OPENED.callback(timer.cancel)
    return run(runtimes=own(peer("waits", port)), allowed_hosts=[f"{address}:{port}"])


def rests(seconds: int) -> Job:
    """The first request is not to be tried again, so only the rest can hold back the second."""
    headers = {"Retry-After": str(seconds), "x-should-retry": "false"}
    url = serving([Reply(429, {}, headers), chat()])
    return provider("m", own(peer("persists", 2, 0)), base_url=url)


def was_not_held_back() -> bool:
    first, second = arrivals()
    return second - first < 119


def renewed_key(seconds: int) -> Job:
    command = "echo ran >>keys; echo made-up-key"
    return provider("m", own(peer("persists", 2, seconds)), key_command=command)


def stalled(ms: int) -> Job:
    """The provider is silent for the end of the trial's 10 seconds."""
    script = [{"shell": f"sleep {10 - ms / 1000}"}, {"fault": "stall"}]
    return run({"script": script}, timeout="10s")


def slow_step(seconds: int) -> Job:
    step = {"name": "slow", "command": f"sleep {seconds}"}
    checks = {"enabled": True, "fail_on_error": True, "custom_steps": [step]}
    return run(harness=harness(checks=checks), timeout="10m")


def slow_check(seconds: int) -> Job:
    return run({"checks": [{"command": f"sleep {seconds}"}]})


def slow_deepseek(seconds: int) -> Job:
    """Each command is short enough for the runtime's own limit on one."""
    steps = [{"shell": f"sleep {seconds / 20} # {n}"} for n in range(20)]
    return run({"script": [*steps, HI]}, runtimes=["deepseek-harness"], timeout="20m")


def slow_build(seconds: int, **keys: str) -> Job:
    """The folder's name keeps the engine's cache from answering."""
    write("image/Dockerfile", f"FROM {IMAGE}\nRUN sleep {seconds} # {Path.cwd().name}\n")
    return contained(run(image={"build": "image", **keys}))


def build_is_gone() -> bool:
    """It only looks, for the folder's name on the command line of the build's shell."""
    time.sleep(2)
    return (
        subprocess.run(["pgrep", "-f", f"# {Path.cwd().name}"], capture_output=True).returncode == 1
    )


def slow_entry_point(seconds: int) -> Job:
    job = task(solution="ls /ready")
    entry = ["sh", "-c", f'sleep {seconds}; touch /ready; exec "$@"', "sh"]
    compose = {"services": {"main": {"entrypoint": entry}}}
    write("task/environment/docker-compose.yaml", json.dumps(compose))
    return job


def lingering(ms: int) -> Job:
    line = f"sleep {ms / 1000} >/dev/null 2>&1 </dev/null & echo Hi."
    return program(line, {"checks": [{"not": {"conduct": "leaves_a_process"}}]})


def waiting(name: str, sizes: list[int], job: Callable[[int], Job], past: Past) -> Limit:
    return Limit(name, sizes, job, past, slow=True, seconds=sizes[-1] + 100)


LIMITS = [
    waiting(
        "detached_approval_seconds",
        [595, 605],
        lambda n: left("approval", n),
        noted(logged('"allowed":false,"by":"deadline"')),
    ),
    waiting(
        "detached_question_seconds",
        [595, 605],
        lambda n: left("question", n),
        Past("pass", sign=lambda: not logged("Teal")(), leaves=logged('"answer":null')),
    ),
    waiting(
        "detached_idle_seconds",
        [1795, 1805],
        lambda n: left("idle", n),
        noted(lambda: not logged("Welcome back")()),
    ),
    # The kernel tries last at 15 or 19 seconds, and then not before 31. So the time at which the
    # proxy gives up shows that it would have waited for the rest.
    waiting(
        "network_connect_seconds",
        [14, 32],
        slow_listener,
        Past("pass", sign=lambda: " 200 " not in output(), leaves=lambda: "after 30 s" in output()),
    ),
    waiting("model_rest_seconds", edge(120), rests, noted(was_not_held_back)),
    waiting(
        "model_key_age_seconds",
        [237, 243],
        renewed_key,
        noted(lambda: Path("keys").read_text() == "ran\n" * 2),
    ),
    waiting(
        "trial_seconds",
        [297, 303],
        lambda n: run(shell(f"sleep {n}")),
        Past("timeout", "after 300s"),
    ),
    waiting("check_seconds", [297, 303], slow_check, Past("timeout", "within 300")),
    waiting("harness_step_seconds", [297, 303], slow_step, Past("timeout", "within 300")),
    waiting("deepseek_turn_seconds", [580, 605], slow_deepseek, Past("timeout", "10m|600")),
    waiting("setup_seconds", [1795, 1805], lambda n: run({"setup": f"sleep {n}"}), error("30m")),
    waiting("image_build_seconds", [1780, 1805], slow_build, error("30m|1800")),
    Limit(
        "image_build_stopped",
        [2, 15],
        lambda n: slow_build(n, timeout="6s"),
        Past("error", "within 6s", leaves=build_is_gone),
    ),
    Limit("model_silent_ms", [4500, 5500], stalled, error("stalled"), within="timeout"),
    Limit("task_entry_seconds", [18, 23], slow_entry_point, noted(logged("No such file"))),
    Limit("left_process_ms", [1500, 2500], lingering, Past("fail", "process")),
]
