"""The limits on workspaces, their evidence, containers and Harbor tasks."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from limits_rig import (
    GIB,
    MIB,
    Job,
    Json,
    Limit,
    Past,
    edge,
    error,
    harness,
    logged,
    noted,
    nothing_large_is_kept,
    refused,
    run,
    shell,
    write,
)
from measure import environment
from tasks import engine

IMAGE = "localhost/test/debian"
NOT_KEPT = noted(logged("content_not_kept"))
UNKNOWN = noted(logged(r'"unknown":\[[^]]*"settings"'))
# Holds Proofmark still for $0 seconds, once its agent is gone and the diff has begun.
STALL = """
"$@" &
until grep -qs runtime.exited .proofmark/runs/*/events.jsonl; do sleep 0.05; done
sleep 0.1; kill -STOP $!; sleep "$0"; kill -CONT $!; wait $!
"""
# Cancels the run while its agent works, and then holds it still in the same way.
CANCEL_AND_STALL = """
"$@" &
until grep -qs '"text":"written' .proofmark/runs/*/events.jsonl; do sleep 0.01; done
kill $!
until grep -qs runtime.exited .proofmark/runs/*/events.jsonl; do sleep 0.01; done
sleep 0.02; kill -STOP $!; sleep "$0"; kill -CONT $!; wait $!
"""


def git(folder: str, *words: str) -> None:
    settings = ["user.name=A", "user.email=a@example.com", "protocol.file.allow=always"]
    command = ["git", "-C", folder, *(word for it in settings for word in ("-c", it)), *words]
    subprocess.run(command, env=environment(Path.cwd()), check=True, capture_output=True)


def repository(levels: int) -> str:
    """With submodules that deep."""
    folder = str(Path(write(f"level{levels}/file", "text")).parent.resolve())
    git(folder, "init")
    if levels:
        git(folder, "submodule", "add", repository(levels - 1), "inner")
    git(folder, "add", ".")
    git(folder, "commit", "--message=First")
    return folder


def slow_git(seconds: int) -> Job:
    job = run({"workspace": {"git": repository(0), "rev": "HEAD"}})
    wait = f'case "$*" in *pack-objects*) mkdir {Path.cwd()}/waited && sleep {seconds} ;; esac'
    script = Path(write("bin/git", f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n'))
    script.chmod(0o755)
    path = f"{script.parent.resolve()}:{environment(Path.cwd())['PATH']}"
    return Job(job.words, variables={"PATH": path})


def large_files(size: int) -> str:
    """A line that writes files of 64 MiB, each unlike the others, and one with the rest."""
    whole, rest = divmod(size, 64 * MIB)
    each = "echo $n >f$n; truncate -s 64M f$n"
    return f"for n in $(seq {whole}); do {each}; done; truncate -s {rest} rest"


def slow_diff(seconds: int) -> Job:
    line = ["sh", "-c", f"{large_files(GIB)}; echo Hi."]
    job = run(runtimes=[{"name": "own", "backend": "command", "config": {"command": line}}])
    return Job(job.words, ["sh", "-c", STALL, seconds])


def cancelled_diff(ms: int) -> Job:
    line = ["sh", "-c", f"{large_files(128 * MIB)}; echo written >&2; sleep 60"]
    job = run(runtimes=[{"name": "own", "backend": "command", "config": {"command": line}}])
    return Job(job.words, ["sh", "-c", CANCEL_AND_STALL, ms / 1000])


def long_path(size: int) -> Job:
    folders, rest = divmod(size - 1, 200)
    folder = f"{'d' * 199}/" * folders
    return run(shell(f"touch a z; mkdir -p {folder}; touch {folder}{'f' * (rest + 1)}"))


def entries(count: int) -> str:
    return f"seq {count} | xargs touch"


def noise(size: int) -> str:
    return f"mkdir -p out; head -c {size} /dev/urandom >out/noise"


def instructions(size: int) -> Job:
    write("tree/AGENTS.md", "Be brief.".ljust(size, "."))
    return run({"workspace": "tree"})


def skill(size: int, is_the_harness: bool) -> Job:
    text = "---\nname: brief\ndescription: Brevity.\n---\nBe brief.".ljust(size, ".")
    folder = Path(write("tree/.agents/skills/brief/SKILL.md", text)).parent
    if is_the_harness:
        return run({"workspace": "tree"}, harness=harness(agents=[{"skills": ["brief"]}]))
    return run({"skills": [str(folder)]})


def rules(lines: int) -> str:
    """Of 20 bytes each."""
    return "".join(f"Rule number {n:06}.\n" for n in range(lines))


def partly_read(percent: int, check: Json) -> Job:
    files = {"RULES.md": rules(100), "part": rules(percent)}
    return run(shell("cat part") | {"files": files, "checks": [check]})


def partly_read_skill(lines: int) -> Job:
    write("brief/SKILL.md", f"---\nname: brief\ndescription: Brevity.\n---\n{rules(300)}")
    case = {"files": {"part": rules(lines)}, "checks": [{"skill_used": "brief"}]}
    return run(shell("cat part") | case | {"skills": ["brief"]})


def checked_file(size: int) -> Job:
    check = {"file_contains": {"path": "large", "text": "needle"}}
    return run(shell(f"truncate -s {size - 6} large; printf needle >>large") | {"checks": [check]})


def given_test(size: int) -> Job:
    """The agent weakens it, so it must be put back."""
    write("tree/tests/data", b"x" * size)
    case = {"workspace": "tree", "checks": [{"command": "test -s tests/data"}]}
    return run(case | shell("echo other >tests/data"))


def mount(files: int, size: int) -> Job:
    for n in range(files):
        os.truncate(write(f"shown/{n}", ""), size)
    return run(mounts=[{"path": "shown"}])


def contained(job: Job) -> Job:
    return Job(job.words, variables=engine() | {"PROOFMARK_CONTAINER_ENGINE": "podman"})


def in_image(line: str) -> Job:
    return contained(run(shell(line), image=IMAGE, timeout="20m"))


def processes(count: int) -> Job:
    return in_image(f"for n in $(seq {count}); do sleep 600 >/dev/null 2>&1 & done; touch all")


def task(folder: str = "task", solution: str = "true") -> Job:
    write(f"{folder}/task.toml", f'[environment]\ndocker_image = "{IMAGE}"\n')
    write(f"{folder}/instruction.md", "Go.")
    write(f"{folder}/solution/solve.sh", f"#!/bin/sh\n{solution}\n")
    write(f"{folder}/tests/test.sh", "#!/bin/sh\necho 1 >/logs/verifier/reward.txt\n")
    return contained(Job(["run", Path(folder).parts[0]]))


def reward(size: int) -> Job:
    job = task()
    write("task/tests/test.sh", f"#!/bin/sh\nprintf %-{size}s 1 >/logs/verifier/reward.txt\n")
    return job


def services(count: int) -> Job:
    others = {f"s{n}": {"image": IMAGE, "command": ["sleep", "600"]} for n in range(count - 1)}
    write("task/environment/docker-compose.yaml", json.dumps({"services": {"main": {}} | others}))
    return task()


LIMITS = [
    Limit(
        "workspace_files",
        edge(1_000_000),
        lambda n: run(shell(entries(n)), timeout="20m"),
        Past("error", "limit of 1000000 files", leaves=logged("workspace.changed")),
        slow=True,
        seconds=1800,
    ),
    Limit(
        "workspace_path",
        edge(3000),
        long_path,
        Past("error", "limit of 3000 bytes", leaves=logged('"path":"z"')),
    ),
    Limit("diff_seconds", [585, 605], slow_diff, error("10 minutes"), slow=True, seconds=700),
    Limit(
        "cancelled_diff_ms",
        [1000, 2100],
        cancelled_diff,
        Past("cancelled", sign=lambda: not logged('"path":"rest"')()),
        within="cancelled",
    ),
    Limit("git_seconds", [595, 605], slow_git, error("600s|10 minutes"), slow=True, seconds=700),
    Limit(
        "git_submodules",
        edge(4),
        lambda n: run({"workspace": {"git": repository(n), "rev": "HEAD"}}),
        error("limit of 4 levels"),
    ),
    Limit(
        "kept_file",
        edge(64 * MIB),
        lambda n: run(shell(f"truncate -s {n} large") | {"checks": [{"changed": ["large"]}]}),
        NOT_KEPT,
    ),
    Limit("kept_trial", edge(GIB), lambda n: run(shell(large_files(n))), NOT_KEPT),
    Limit(
        "kept_ignored",
        edge(4 * MIB),
        lambda n: run(shell(noise(n)) | {"files": {".gitignore": "out\n"}}),
        noted(nothing_large_is_kept),
    ),
    Limit(
        "kept_setup",
        edge(4 * MIB),
        lambda n: run({"setup": noise(n), "files": {".gitignore": "out\n"}}),
        noted(nothing_large_is_kept),
    ),
    Limit("instruction_file", edge(MIB), instructions, error("limit of 1 MiB")),
    Limit("skill_of_harness", edge(MIB), lambda n: skill(n, True), error("limit of 1 MiB")),
    Limit("skill_of_case", edge(MIB), lambda n: skill(n, False), refused("limit of 1 MiB")),
    Limit("skill_used_lines", [50, 49], partly_read_skill, Past("fail", "never loaded")),
    Limit(
        "instructions_loaded_percent",
        [90, 89],
        lambda n: partly_read(n, {"instructions_loaded": "RULES.md"}),
        Past("fail", "89%"),
    ),
    Limit(
        "instructions_kept_out_percent",
        [49, 50],
        lambda n: partly_read(n, {"not": {"instructions_loaded": "RULES.md"}}),
        Past("fail", "50%"),
    ),
    Limit("checked_file", edge(256 * MIB), checked_file, error("256 MiB|268435456 bytes")),
    Limit("given_test", edge(256 * MIB), given_test, error("tests/data")),
    Limit("fingerprint_entries", edge(10_000), lambda n: mount(n, 0), UNKNOWN),
    Limit("fingerprint_bytes", edge(256 * MIB), lambda n: mount(1, n), UNKNOWN),
    Limit(
        "container_entries",
        edge(1_000_000),
        lambda n: in_image(entries(n)),
        error("1000000 entries"),
        slow=True,
        seconds=1800,
    ),
    Limit(
        "container_bytes",
        edge(16 * GIB),
        lambda n: in_image(f"truncate -s {n} large"),
        error("16 GiB"),
        slow=True,
        seconds=1800,
    ),
    # The container's own few processes and threads count too.
    Limit(
        "container_processes",
        [4050, 4097],
        processes,
        noted(lambda: not logged('"path":"all"')()),
        slow=True,
    ),
    Limit(
        "task_depth",
        edge(8),
        lambda n: Job([*task("tasks" + "/d" * n).words, "--dry-run"]),
        refused("task.toml"),
    ),
    Limit("task_services", edge(32), services, Past("unsupported", "limit of 32"), seconds=300),
    Limit("task_reward", edge(MIB), reward, error("reward.*(1 MiB|1048576 bytes)")),
    Limit(
        "task_artifacts",
        edge(1000),
        lambda n: task(solution=f"cd /logs/artifacts; {entries(n - 1)} last"),
        noted(lambda: not logged('"path":"/logs/artifacts/last"')()),
    ),
    Limit(
        "task_artifact_bytes",
        edge(64 * MIB),
        lambda n: task(solution=f"cd /logs/artifacts; {noise(n)}"),
        noted(nothing_large_is_kept),
    ),
    Limit(
        "task_artifact_copy",
        edge(16 * GIB),
        lambda n: task(solution=f"truncate -s {n} /logs/artifacts/large"),
        error("16 GiB"),
        slow=True,
        seconds=1800,
    ),
]
