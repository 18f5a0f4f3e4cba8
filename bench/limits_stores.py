"""The limits on what runs and trials share, and on what is worked out from stored runs."""

import os
import re
import shutil
from pathlib import Path

from limits_agents import own, served
from limits_mock import Reply, arrivals, gemini, serving
from limits_rig import HI, KIB, MIB, Job, Limit, Past, edge, noted, rows, run, said, write
from measure import PROOFMARK, measure, summary


def saying(text: str) -> Job:
    return run({"script": [{"say": text}]})


def shared_blob(age: int) -> Job:
    """The run that has it is that far from the newest."""
    for n in range(age):
        measure(PROOFMARK, *saying(f"{n} " * 8 * KIB).words)
    return saying("0 " * 8 * KIB)


def shares_no_answer() -> bool:
    blobs = Path(".proofmark/runs", summary()["run"], "blobs").iterdir()
    (answer,) = (blob for blob in blobs if blob.read_bytes().strip() == (b"0 " * 8 * KIB).strip())
    return answer.stat().st_nlink == 1


def large_program(size: int) -> Job:
    echo = Path(str(shutil.which("echo"))).read_bytes()
    os.chmod(write("bin/agent", echo.ljust(size, b"\0")), 0o755)
    job = run(runtimes=own([os.path.abspath("bin/agent"), "Hi."]))
    return Job(job.words, variables={"PROOFMARK_HOME": os.path.abspath("home")})


def digest_is_not_kept() -> bool:
    return not any(Path("home/digests").glob(f"*-{Path('bin/agent').stat().st_ino}"))


def handed_on(entries: int) -> Job:
    """Each trial tells when its copy of a file was made."""
    for n in range(entries):
        write(f"tree/{n}", "text")
    line = "sleep 0.5; stat -c '%i %w' 0"
    return run({"workspace": "tree"}, "--jobs", 1, repeats=4, runtimes=own(line))


def each_has_a_copy() -> bool:
    return len({trial["output"] for trial in summary()["trials"]}) == 4


def busy_collector(times: int) -> Job:
    measure(PROOFMARK, *run().words)
    url = serving([Reply(503, {}, {"Retry-After": "0"})] * times + [Reply(200, {})])
    return Job(["export", "latest", "--format", "otlp", "--endpoint", url])


def history(strip: str) -> Job:
    """Of a case that passed in the runs marked `.`, and failed in those marked `F`."""
    for mark in strip:
        script = [HI if mark == "." else {"say": "No."}]
        job = run({"script": script, "checks": [{"output_contains": "Hi."}]})
        measure(PROOFMARK, *job.words, exits=int(mark == "F"))
    return Job(["history", "--format", "json"])


def state_is(state: str) -> Past:
    return noted(lambda: bool(re.search(f'"state": *"{state}"', said())))


def added_round(setups: int) -> Job:
    """Against its baseline, the first trial fails once. So the gate runs every case again."""
    url = serving([gemini()] * setups + [gemini(text="No."), gemini()])
    case = rows(setups) | {"setup": "echo {{ n }} >n", "checks": [{"output_contains": "Hi."}]}
    job = run(case, "--jobs", 1, **served(wire="gemini", base_url=url))
    measure(PROOFMARK, *job.words)
    return Job([*job.words, "--baseline", "latest"], has_gate=True)


def repeated_a_setup() -> bool:
    cases = len(Path("rows.csv").read_text().split()) - 1
    assert len(summary()["trials"]) > cases, "no round was added"
    return said().count("setting up") > cases


def experiment(pairs: int) -> Job:
    """Each pair has two values and doubles the arrangements. The variant wins all of them."""
    score = {"score": {"name": "careful", "check": {"request_contains": "Be careful."}}}
    careful = {"harness": {"agents": [{"system_prompt": "Be careful."}]}}
    variants = {"base": {}, "careful": careful}
    measure(PROOFMARK, *run(rows(pairs) | {"checks": [score]}, variants=variants, **served()).words)
    return Job(["compare", "latest", "--by", "variant", "--format", "json"])


def is_drawn() -> bool:
    """Of 9,999 draws, the least two-sided p-value is 2 in 10,000."""
    return min(map(float, re.findall(r'"p_value": *([-.e\d]+)', said()))) >= 2e-4


LIMITS = [
    Limit("spare_setups", edge(8), added_round, noted(repeated_a_setup)),
    Limit("permutation_counted_pairs", edge(16), experiment, noted(is_drawn)),
    Limit("permutation_drawn_pairs", edge(1000), experiment, noted(lambda: not is_drawn())),
    Limit("shared_blob_runs", edge(16), shared_blob, noted(shares_no_answer)),
    Limit("digest_kept_bytes", [8 * MIB, 8 * MIB - 1], large_program, noted(digest_is_not_kept)),
    Limit("handed_on_entries", [200, 199], handed_on, noted(each_has_a_copy)),
    Limit(
        "collector_retries",
        edge(4),
        busy_collector,
        Past("unwritten", "503", leaves=lambda: len(arrivals()) == 5),
    ),
    Limit("flaky_runs", edge(3), lambda n: history(f"..{'F' * n}....." * 2), state_is("fixed")),
    # It fails 2 times in 9 by Laplace's rule, so 4 times in a row is 1 in 410, and 5 is 1 in 1,845.
    Limit("flaky_streak", edge(4), lambda n: history("...F..." + "F" * n), state_is("failing")),
]
