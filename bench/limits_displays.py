"""The caps on what reasons, reports and annotations list."""

import json
import re
import socket
from pathlib import Path

from limits_agents import own, served
from limits_rig import (
    HI,
    OPENED,
    Job,
    Json,
    Limit,
    Past,
    edge,
    harness,
    logged,
    noted,
    peer,
    rows,
    run,
    said,
    shell,
)
from limits_workspaces import IMAGE, contained
from measure import summary

REPORTS = Path(".proofmark/reports")


def refusals(hosts: int, case: Json | None = None) -> Job:
    """Each is a listener on a private address that the suite does not allow."""
    listeners = [OPENED.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(hosts)]
    ports = [listener.getsockname()[1] for listener in listeners]
    Path("ports").write_text(" ".join(map(str, ports)))
    return run(case, runtimes=own(peer("connects", hosts, 0, *ports)))


def names_all(text: str, most: int) -> bool:
    """Whether it names each refused port. It must name the first ones."""
    named = [bool(re.search(rf":{port}\b", text)) for port in Path("ports").read_text().split()]
    assert all(named[:most]), f"it names only {sum(named)}"
    return all(named)


def refusals_in_reason() -> str:
    return str(summary()["trials"][0]["reason"]).partition("were refused to")[2]


def page_connections() -> str:
    page = (REPORTS / "report.html").read_text()
    overview = page[page.rindex('"provenance":') :].partition('"connections":')[2]
    return json.dumps(json.JSONDecoder().raw_decode(overview)[0])


def warned(strangers: list[str], **keys: object) -> Job:
    """Each try to delegate to an agent that does not exist is a warning."""
    orders = [{"say": json.dumps({"delegate": [{"to": to, "task": "Help."}]})} for to in strangers]
    members = [{"id": "lead", "delegates_to": ["helper"]}, {"id": "helper"}]
    spec = harness(workflow={"mode": "chain"}, agents=members)
    return run({"scripts": {"lead": [*orders, HI], "helper": [HI]}, **keys}, harness=spec)


def strangers_in(text: str) -> int:
    return len(set(re.findall(r"stranger\d+", text)))


def lists_ten_warnings() -> bool:
    page = (REPORTS / "report.html").read_text()
    texts = [Path(name).read_text() for name in (".said", REPORTS / "matrix.md")]
    texts.append((REPORTS / "junit.xml").read_text())
    return "1 more warning" in page and all(strangers_in(text) == 10 for text in texts)


def annotated(cases: int) -> Job:
    job = run(rows(cases) | {"checks": [{"output_contains": "Bye."}]})
    return Job(job.words, variables={"GITHUB_ACTIONS": "true"})


def annotations() -> list[str]:
    return re.findall(r"(?m)^::error.*", said())


def changed_outside(paths: int) -> Job:
    line = f"cd /opt; seq {paths - 1} | xargs touch last"
    return contained(run(shell(line), image=IMAGE))


def timed(trials: int) -> Job:
    return run(repeats=trials, **served())


def lacks_column(name: str) -> bool:
    is_printed, is_written = (name in it for it in (said(), (REPORTS / "matrix.md").read_text()))
    assert is_printed == is_written, "the terminal and matrix.md differ"
    return not is_written


LIMITS = [
    Limit(
        "reason_hosts",
        edge(5),
        lambda n: refusals(n, {"checks": [{"output_contains": "Bye."}]}),
        Past("fail", "and 1 more", lambda: not names_all(refusals_in_reason(), 5)),
        within="fail",
    ),
    Limit("page_hosts", edge(200), refusals, noted(lambda: not names_all(page_connections(), 200))),
    Limit(
        "warnings_listed",
        edge(10),
        lambda n: warned(["stranger{{ n }}"], **rows(n)),
        Past("pass", sign=lambda: "more warning" in said(), leaves=lists_ten_warnings),
    ),
    Limit(
        "warnings_kept",
        edge(10),
        lambda n: warned([f"stranger{left}" for left in reversed(range(n))]),
        Past(
            "pass",
            sign=lambda: "stranger0" not in str(summary()["trials"][0]["warnings"]),
            leaves=logged('"kind":"warning".*stranger0'),
        ),
    ),
    Limit(
        "annotations",
        edge(10),
        annotated,
        Past(
            "fail",
            sign=lambda: sum("line=" in line for line in annotations()) < 10,
            leaves=lambda: len(annotations()) == 10 and "more cases" in annotations()[-1],
        ),
        within="fail",
    ),
    Limit(
        "container_changes",
        edge(200),
        changed_outside,
        Past("pass", sign=lambda: not logged('"/opt/last"')(), leaves=logged('"count":201')),
    ),
    Limit("p90_trials", [10, 9], timed, noted(lambda: lacks_column("p90"))),
    Limit("p99_trials", [100, 99], timed, noted(lambda: lacks_column("p99"))),
]
