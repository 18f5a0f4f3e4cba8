"""The limits on what a policy parses, what a sandbox shows, and what is redacted."""

import os
import sys
from pathlib import Path

from limits_agents import own
from limits_rig import (
    Job,
    Limit,
    Past,
    edge,
    error,
    harness,
    logged,
    noted,
    output,
    run,
    shell,
    write,
)
from measure import environment

NOT_PARSED = noted(lambda: not logged('"path":"ran"')())
NOT_REDACTED = noted(lambda: "[redacted]" not in output())


def ruled(rest: str) -> Job:
    """Only a line that is not parsed has the quoted `rm` taken for a command."""
    policy = {"permission_rules": [{"tool": "shell", "pattern": "rm *", "action": "deny"}]}
    line = f"touch ran; echo 'a; rm b'; {rest}"
    return run(shell(line), harness=harness(execution_policy=policy))


def loose_programs(count: int) -> Job:
    """The `.env` keeps their folder from being shown whole."""
    folder = Path(write("tools/.env", "")).parent.resolve()
    for n in range(count):
        os.chmod(write(f"tools/p{n:03}", "#!/bin/sh\necho ran\n"), 0o755)
    line = f"for n in $(seq -f %03g 0 {count - 1}); do p$n || echo lacks $n; done; true"
    path = f"{folder}:{environment(Path.cwd())['PATH']}"
    return Job(run(runtimes=own(line)).words, variables={"PATH": path})


def imported(files: int) -> Job:
    """The script is one of them."""
    modules = [Path(write(f"project/m{n}.py", "")).stem for n in range(files - 1)]
    script = write("project/agent.py", "".join(f"import {it}\n" for it in modules) + "print('Hi.')")
    return run(runtimes=own([sys.executable, "-S", os.path.abspath(script)]))


def spoken(value: str, name: str = "SOME_TOKEN", **keys: object) -> Job:
    job = run({"script": [{"say": f"It is {value} now."}]}, **keys)
    return Job(job.words, variables={name: value})


def passed_on(value: str) -> Job:
    return spoken(value, pass_env=["SOME_TOKEN"])


LIMITS = [
    Limit("shell_substitutions", edge(8), lambda n: ruled("echo" + " $(true)" * n), NOT_PARSED),
    Limit("shell_compounds", edge(8), lambda n: ruled("{ true; }; " * n), NOT_PARSED),
    Limit(
        "shell_word_brackets", edge(5), lambda n: ruled("echo ${a}" + "[]" * (n - 1)), NOT_PARSED
    ),
    Limit("shell_word_variables", edge(5), lambda n: ruled("echo " + "${a}" * n), NOT_PARSED),
    Limit("shell_word_commands", edge(2), lambda n: ruled("echo " + "$(true)" * n), NOT_PARSED),
    Limit(
        "toolchain_programs",
        edge(64),
        loose_programs,
        Past(
            "pass",
            sign=lambda: "lacks" in output(),
            leaves=lambda: output().endswith("ran\nlacks 064"),
        ),
    ),
    Limit("toolchain_imports", edge(512), imported, error("mounts")),
    Limit("redacted_value", [6, 5], lambda n: passed_on("q7Zk2w"[:n]), NOT_REDACTED),
    Limit("redacted_word", [8, 7], lambda n: passed_on("qZkwXvJp"[:n]), NOT_REDACTED),
    Limit("redacted_number", [12, 11], lambda n: passed_on("739184620573"[:n]), NOT_REDACTED),
    Limit("redacted_key", [8, 7], lambda n: spoken("q7Zk2w9X"[:n], "OPENAI_API_KEY"), NOT_REDACTED),
]
