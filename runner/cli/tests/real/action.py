"""Runs a composite action's shell steps as GitHub's runner does, and notes what it would upload.

It is given a job's `inputs`, or a `workflow` whose step that uses the action has them. The folder
`../actions-cache` is the cache.

A step is cancelled, by SIGINT to its first process alone, once a file `cancel-now` appears.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import yaml

folder, job = Path(sys.argv[1]), json.loads(sys.argv[2])
action = yaml.safe_load((folder / "action.yml").read_text())
temporary, cache = Path("../tmp/runner").resolve(), Path("../actions-cache")
if "workflow" in job:
    shutil.rmtree(temporary, ignore_errors=True)
temporary.mkdir(exist_ok=True)
context = job.get("context", {})
environment = job["env"] | {
    "HOME": str(temporary),
    "GITHUB_ACTIONS": "true",
    "GITHUB_ACTION_PATH": str(folder),
    "GITHUB_WORKSPACE": str(Path.cwd()),
    "RUNNER_TEMP": str(temporary),
    "RUNNER_OS": "Linux",
    "RUNNER_ARCH": "X64",
}
result = {"code": 0, "log": "", "summary": "", "uploaded": None}


def evaluate(expression):
    python = re.sub(
        r"\b(inputs|steps|github)\.[\w.-]+", lambda name: repr(context.get(name[0], "")), expression
    )
    return eval(python.replace("&&", "and").replace("||", "or"), {"always": lambda: True})


def fill(text):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1].strip())), text)


def run(step):
    assert "${{" not in step["run"], "an expression inside a script can be injected into"
    files = {
        name: temporary / name
        for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
    }
    for file in files.values():
        file.write_text("")
    (temporary / "step.sh").write_text(step["run"])
    own = {name: fill(value) for name, value in step.get("env", {}).items()}
    with (temporary / "log").open("w") as log:
        process = subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", temporary / "step.sh"],
            cwd=fill(step.get("working-directory", ".")),
            env=environment | files | own,
            stdout=log,
            stderr=log,
        )
        while process.poll() is None:
            time.sleep(0.02)
            if Path("cancel-now").exists():
                Path("cancel-now").unlink()
                process.send_signal(signal.SIGINT)
                # GitHub's own patience, after which it sends SIGTERM.
                process.wait(7.5)
    lines = {name: file.read_text().splitlines() for name, file in files.items()}
    for name, value in (line.split("=", 1) for line in lines["GITHUB_OUTPUT"]):
        context[f"steps.{step['id']}.outputs.{name}"] = value
    environment.update(line.split("=", 1) for line in lines["GITHUB_ENV"])
    environment["PATH"] = ":".join([*lines["GITHUB_PATH"], environment["PATH"]])
    result["code"] = result["code"] or process.returncode
    result["log"] += (temporary / "log").read_text()
    result["summary"] += files["GITHUB_STEP_SUMMARY"].read_text()


def use_cache(step):
    path, key = Path(fill(step["with"]["path"])), fill(step["with"]["key"])
    # The installs are this machine's own, and far too large to copy.
    if "runtimes" in key:
        return
    if "/save@" in step["uses"]:
        shutil.copytree(path, cache / key)
        return
    prefix = fill(step["with"].get("restore-keys", key))
    for saved in sorted(cache.glob(f"{prefix}*"))[-1:]:
        shutil.copytree(saved, path)
        context[f"steps.{step.get('id')}.outputs.cache-hit"] = str(saved.name == key).lower()


def inputs_of(workflow):
    (only,) = yaml.safe_load(Path(workflow).read_text())["jobs"].values()
    *others, step = only["steps"]
    assert all(other["uses"].startswith("actions/") for other in others)
    source, reference = step["uses"].split("/.github/actions/proofmark@")
    context.update({"github.action_repository": source, "github.action_ref": reference})
    words = {name: json.dumps(it) if it is True else it for name, it in step["with"].items()}
    return {name: fill(value) for name, value in words.items()}


inputs = inputs_of(job["workflow"]) if "workflow" in job else job["inputs"]
assert inputs.keys() <= action["inputs"].keys()
for name, given in action["inputs"].items():
    context[f"inputs.{name}"] = inputs.get(name, fill(given["default"]))
for step in action["runs"]["steps"]:
    condition = step.get("if", "True")
    if not evaluate(condition) or (result["code"] and "always()" not in condition):
        continue
    if "run" in step:
        run(step)
    elif step["uses"].startswith("actions/cache"):
        use_cache(step)
    elif step["uses"].startswith("actions/upload-artifact"):
        result["uploaded"] = fill(step["with"]["path"])
result["outputs"] = {name: fill(output["value"]) for name, output in action["outputs"].items()}
print(json.dumps(result))
