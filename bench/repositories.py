"""Trials on a large repository."""

import random
import shutil
from pathlib import Path

from measure import Cost, in_turns, measure, run_suite, summary

TRIALS = 20
SUITE = {
    "cases": [
        {
            "id": "a",
            "prompt": "Go.",
            "workspace": "repository",
            "setup": "echo made > made.txt",
            "script": [{"shell": "echo edited >> 0/0/0.txt"}, {"say": "Done."}],
            "checks": [{"changed": ["0/0/0.txt"]}, {"changed_only": ["0/0/0.txt"]}],
        }
    ]
}


def make_repository(files: int) -> None:
    """One commit of files of about 6 KB, with 50 to a folder."""
    shutil.rmtree("repository", ignore_errors=True)
    lines = [f"{random.Random(n).randbytes(20).hex()}\n" for n in range(150)]
    for n in range(files):
        path = Path(f"repository/{n // 1000}/{n // 50 % 20}/{n % 50}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{n}\n" + "".join(lines[n % 20 :]))
    # Objects that are streamed go straight into a pack, where a clone has them.
    git = "git -c user.name=A -c user.email=a@a.invalid -c gc.auto=0 -c core.bigFileThreshold=1"
    measure("sh", "-c", f"cd repository && git init -q && {git} add . && {git} commit -qm All")
    measure("sync")


def trials(count: int = TRIALS) -> Cost:
    cost = run_suite(SUITE, "--repeats", count)
    assert summary()["totals"]["pass"] == count
    return cost


def first_run() -> Cost:
    shutil.rmtree(".proofmark", ignore_errors=True)
    return trials()


def store_bytes() -> int:
    return int(measure("du", "--summarize", "--block-size=1", ".proofmark").said.split()[0])


def large_repository() -> None:
    make_repository(10_000)
    ours, copy = in_turns(
        3, first_run, lambda: measure("sh", "-c", "cp -a repository copy && rm -r copy")
    )
    each = ours.cpu / TRIALS
    print(f"{ours}: {each:.3f} CPU s a trial; copy: {copy}: {each / copy.cpu:.2f}x the CPU")
    before = store_bytes()
    print(f"a second run: {trials()}; the store of {before >> 20} MiB", end=" ")
    print(f"grows by {store_bytes() / before - 1:.1%}")


def larger_repository() -> None:
    """What each further trial costs, as the difference between a long run and a short one."""
    further = []
    for files in (10_000, 100_000):
        make_repository(files)
        costs = []
        for count in (2, 2 + 5 * TRIALS):
            shutil.rmtree(".proofmark", ignore_errors=True)
            costs.append(trials(count))
        further.append((costs[1].cpu - costs[0].cpu) / (5 * TRIALS))
        print(f"{files} files: two trials {costs[0]}; each further one {further[-1]:.3f} CPU s")
    print(f"{further[1] / further[0]:.1f}x the CPU")
