"""The limits on what runtimes, models, workflows, MCP servers and connections may do."""

import json
import os
import sys
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from limits_mock import Reply, chat, gemini, serving
from limits_rig import (
    GIB,
    HI,
    KIB,
    MIB,
    OPENED,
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
    peer,
    refused,
    rows,
    run,
    said,
    shell,
    write,
)
from measure import PROOFMARK, agent, measure, model_server, summary

LOG_CUT = noted(logged("log_cut"))
FEWER = noted(lambda: "limit on open files" in said())


def acp(habit: str, amount: object) -> Job:
    return run(runtimes=[agent(habit, amount)])


def own(command: str | list[str], backend: str = "command", **config: object) -> list[Json]:
    words = ["sh", "-c", command] if isinstance(command, str) else command
    return [{"name": "own", "backend": backend, "config": {"command": words, **config}}]


def program(command: str | list[str], case: Json | None = None) -> Job:
    return run(case, runtimes=own(command))


def letters(size: int) -> str:
    return f"head -c {size} /dev/zero | tr '\\0' x"


def stderr_bytes(size: int) -> Job:
    """In lines of 64 KiB. Newlines do not count."""
    return program(f"{{ {letters(size)}; echo; }} | fold -b -w {64 * KIB} >&2; echo Hi.")


def large_script(size: int) -> Job:
    write("project/neighbour.py", "print('Hi.')")
    script = write("project/agent.py", "import neighbour\n".ljust(size, "#"))
    return program([sys.executable, "-S", os.path.abspath(script)])


def exported_line(levels: int) -> Job:
    """No frame can be so deep, but the line that holds one is kept whole."""
    measure(PROOFMARK, *acp("batches", levels).words)
    return Job(["export", "latest", "--format", "jsonl", "--out", "out"])


def exported_as_text() -> bool:
    (file,) = Path("out").glob("*.jsonl")
    return '["[' in file.read_text()


def login(content: object, size: int = 0) -> Job:
    write("login.json", "{}")
    workspace = {"files": {"next.json": json.dumps(content).ljust(size)}}
    row = {"login": {"files": ["login.json"]}}
    runtimes = own("cp next.json ~/login.json; echo Hi.", login="exposed_to_agent", row=row)
    return run(workspace, runtimes=runtimes, models=["openai/m"])


def at_once(jobs: int, agents: int = 1) -> Job:
    """With enough open files for ten agents."""
    keys: Json = {"repeats": jobs, "runtimes": [agent("sleeps", 1)]}
    if agents > 1:
        members = [{"id": f"a{n}", "role": "Work."} for n in range(agents)]
        workflow = {"mode": "parallel", "parallelism": agents}
        keys["harness"] = harness(workflow=workflow, agents=members)
    return Job(run(None, "--jobs", jobs, **keys).words, ["prlimit", f"--nofile={64 + 10 * 12}"])


def served(model: str = "m", **keys: object) -> Json:
    """The keys of a suite whose model is on loopback: server.py, unless `base_url` is given."""
    url = keys.get("base_url") or OPENED.enter_context(model_server())
    local = {"wire": "chat", "base_url": url, **keys}
    return {"providers": {"local": local}, "models": [f"local/{model}"]}


def provider(model: str, runtimes: object = ("builtin",), **keys: object) -> Job:
    return run(runtimes=runtimes, **served(model, **keys))


def failing(times: int) -> Job:
    script = [{"fault": {"http": 400}}] * times + [HI]
    return program(peer("persists", times + 1, 0), {"script": script})


def malformed(times: int) -> Job:
    url = serving([gemini("MALFORMED_FUNCTION_CALL")] * times + [gemini()])
    return provider("m", wire="gemini", base_url=url)


def deep_response(levels: int) -> Job:
    extra = json.loads("[" * (levels - 1) + "]" * (levels - 1))
    url = serving([Reply(200, chat().body | {"extra": extra})])
    return provider("m", own(peer("asks", 1, 0)), base_url=url)


def unreachable(seconds: int) -> Job:
    return provider("m", own(peer("asks", 1, 0)), base_url=serving([chat()], after=seconds))


def first_try_seconds() -> int:
    (log,) = Path(".proofmark/runs").glob("*/events.jsonl")
    lines = log.read_text().splitlines()
    began, ended = (
        next(datetime.fromisoformat(json.loads(line)["ts"]) for line in lines if word in line)
        for word in ('"model.requested"', '"provider_retry"')
    )
    return round((ended - began).total_seconds())


def delegating(rounds: int, tasks: int) -> Job:
    orders = {"say": json.dumps({"delegate": [{"to": "helper", "task": "Help."}] * tasks})}
    scripts = {"lead": [orders] * rounds + [HI], "helper": [HI] * rounds * tasks}
    members = [{"id": "lead", "delegates_to": ["helper"]}, {"id": "helper"}]
    return run({"scripts": scripts}, harness=harness(workflow={"mode": "chain"}, agents=members))


def delegation_depth(depth: int) -> Job:
    """With the default `max_task_depth`."""
    members: list[Json] = [{"id": f"a{n}", "delegates_to": [f"a{n + 1}"]} for n in range(depth)]
    scripts = {
        f"a{n}": [{"say": json.dumps({"delegate": [{"to": f"a{n + 1}", "task": "Help."}]})}, HI]
        for n in range(depth)
    }
    spec = harness(workflow={"mode": "chain"}, agents=[*members, {"id": f"a{depth}"}])
    return run({"scripts": scripts | {f"a{depth}": [HI]}}, harness=spec)


def mcp_name(size: int) -> Job:
    name, (command, *args) = "s" * size, peer("mcp", 1, 0, 0, 0)
    script = [{"mcp": {"server": name, "tool": "t0", "arguments": {}}}, HI]
    servers = {name: {"command": command, "args": args}}
    return run({"script": script}, harness=harness(runtime={"config": {"mcp_servers": servers}}))


def mcp(servers: int = 1, tools: int = 1, size: int = 0, listing: int = 0, call: int = 0) -> Job:
    command, *args = peer("mcp", tools, size, listing, call)
    named = {f"s{n}": {"command": command, "args": args} for n in range(servers)}
    return run(
        {"script": [{"mcp": {"server": "s0", "tool": "t0", "arguments": {}}}, HI]},
        harness=harness(runtime={"config": {"mcp_servers": named}}),
        timeout="5s" if call else "5m",
    )


def late_mcp_call(ms: int) -> Job:
    """It is never answered, and is made that long before the trial's 20 seconds are up."""
    command, *args = peer("mcp", 1, 0, 0, 600)
    call = {"mcp": {"server": "s0", "tool": "t0", "arguments": {}}}
    servers = {"s0": {"command": command, "args": args}}
    return run(
        {"script": [{"shell": f"sleep {20 - ms / 1000}"}, call, HI]},
        harness=harness(runtime={"config": {"mcp_servers": servers}}),
        timeout="20s",
    )


def connects(times: int, hosts: int = 1, holds: int = 0) -> Job:
    ports = [urlsplit(OPENED.enter_context(model_server())).port for _ in range(hosts)]
    return run(
        runtimes=own(peer("connects", times, holds, *ports)),
        allowed_hosts=[f"127.0.0.1:{port}" for port in ports],
    )


def judged(size: int) -> Job:
    around = len('{"task":"Go.","answer":"","files":{}}')
    judge = {"rubric": "It is long.", "script": [{"say": '{"reason": "So.", "verdict": "pass"}'}]}
    case = {"script": [{"say": "x" * (size - around)}], "checks": [{"judge": judge}]}
    return run(case, judge_model="scripted")


def scores(count: int, size: int = 0) -> Job:
    text = json.dumps({f"s{n}": 1 for n in range(count)}).ljust(size)
    check = {"command": 'cp scores "$PROOFMARK_SCORES_FILE"'}
    return run({"files": {"scores": text}, "checks": [check]})


def score_name(size: int) -> Job:
    return run({"checks": [{"score": {"name": "s" * size, "check": {"output_contains": "Hi."}}}]})


def written_score_name(size: int) -> Job:
    return run({"checks": [{"command": f'echo {"s" * size}=1 >"$PROOFMARK_SCORES_FILE"'}]})


def told(text: str, case: Json) -> Job:
    return run(
        case | {"checks": [{"score": {"name": "told", "check": {"request_contains": text}}}]}
    )


def was_told() -> bool:
    return bool(summary()["trials"][0]["scores"]["told"] == 1)


def builtin_reads(size: int) -> Job:
    write("tree/large.txt", (b"a line\n" * (size // 7)).ljust(size))
    return told("limit of", {"workspace": "tree", "script": [{"read": "large.txt"}, HI]})


def builtin_command(size: int) -> Job:
    return told("at most 131000 bytes", shell("touch ran #".ljust(size, "x")))


def answer(size: int) -> Job:
    return run({"script": [{"say": "x" * size}]})


def failures(count: int) -> Job:
    """Each has over 4 KB to report."""
    checks = [{"output_contains": f"{{{{ n }}}}{{{{ '{letter}' * 1400 }}}}"} for letter in "ab"]
    case = rows(count) | {"checks": checks}
    job = run(case | {"script": [{"say": "{{ n }}{{ ' word' * 800 }}"}]})
    return Job(job.words, variables={"GITHUB_STEP_SUMMARY": write("step.md", "")})


def reports_fit() -> bool:
    reports = Path(".proofmark/reports")
    most = {reports / "report.html": 20e6, reports / "junit.xml": 30e6, Path("step.md"): MIB}
    return all(0 < path.stat().st_size < size for path, size in most.items())


LIMITS = [
    Limit("login_bytes", edge(64 * KIB), lambda n: login({}, n), error("64 KiB")),
    Limit(
        "login_tokens",
        edge(256),
        lambda n: login([f"made-up-token-{token:06}" for token in range(n)]),
        error("256 tokens"),
    ),
    Limit("trials_at_once", edge(10), at_once, FEWER),
    Limit("workflows_at_once", edge(5), lambda n: at_once(n, agents=2), FEWER),
    Limit(
        "handshake_seconds",
        [118, 122],
        lambda n: acp("wakes", n),
        error("handshake in 120"),
        slow=True,
        seconds=180,
    ),
    Limit("handshake_read_seconds", [4, 6], lambda n: acp("ponders", n), error("handshake.* 5s")),
    Limit("runtime_frame", edge(64 * MIB), lambda n: acp("frame", n), error("limit of 64 MiB")),
    Limit("runtime_message", edge(64 * MIB), lambda n: acp("message", n), error("of 64 MiB")),
    # Its 1,000 newlines do not count.
    Limit("runtime_bytes", [GIB, GIB + 2 * KIB], lambda n: acp("bytes", n), error("1024 MiB")),
    Limit("runtime_lines", edge(4_000_000), lambda n: acp("lines", n), error("4000000 lines")),
    Limit("runtime_calls", edge(10_000), lambda n: acp("calls", n), error("10000 unfinished")),
    Limit("runtime_unread", edge(10_000), lambda n: acp("unread", n), error("10000 frames unread")),
    Limit(
        "runtime_levels",
        edge(127, 100_000),
        lambda n: acp("nests", n),
        error("127 levels"),
    ),
    Limit("exported_levels", edge(255, 100_000), exported_line, noted(exported_as_text)),
    Limit("script_for_imports", edge(4 * MIB), large_script, error("mounts")),
    Limit(
        "runtime_exit_ms",
        [700, 1300],
        lambda n: acp("lingers", n / 1000),
        noted(lambda: not logged("Trailing")()),
    ),
    Limit("plain_lines", edge(20_000), lambda n: program(f"seq {n} >&2; echo Hi."), LOG_CUT),
    Limit("plain_bytes", edge(64 * MIB), stderr_bytes, LOG_CUT),
    Limit(
        "plain_line",
        edge(MIB),
        lambda n: program(f"{{ {letters(n)}; echo; }} >&2; echo Hi."),
        noted(logged('"kind":"warning"')),
    ),
    Limit("command_stdout", edge(64 * MIB), lambda n: program(letters(n)), error("of 64 MiB")),
    Limit(
        "command_prompt",
        edge(128 * KIB - 1),
        lambda n: program(["echo", "{{ prompt }}"], {"prompt": "x" * n}),
        Past("unsupported", "128 KiB"),
    ),
    Limit(
        "http_response",
        edge(64 * MIB),
        lambda n: run(runtimes=own(peer("serves", n), "http", url="/")),
        error("64 MiB"),
    ),
    Limit(
        "model_request",
        edge(64 * MIB),
        lambda n: program(peer("asks", 1, n)),
        Past("error", "64 MiB", leaves=nothing_large_is_kept),
    ),
    Limit(
        "model_response",
        edge(64 * MIB),
        lambda n: provider(f"bytes-{n}"),
        Past("error", "64 MiB", logged('"kind":"model.responded".*"body":""')),
    ),
    Limit("model_response_levels", edge(127), deep_response, error("JSON")),
    # The kernel tries last at 15 or 19 seconds. So the time at which the gateway gives up shows
    # that it would have waited for the rest. Its four tries take 84 seconds.
    Limit(
        "model_connect_seconds",
        [14, 90],
        unreachable,
        Past(
            "error",
            "cannot be reached",
            sign=logged("provider_retry"),
            leaves=lambda: first_try_seconds() == 20,
        ),
        slow=True,
    ),
    Limit(
        "model_continuations",
        edge(64),
        lambda n: provider(f"continues-{n}", wire="gemini"),
        error(r"\b64\b"),
    ),
    Limit(
        "model_requests",
        edge(2000),
        lambda n: program(peer("asks", n, 0), {"script": [HI] * n}),
        Past("timeout", "limit of 2000"),
    ),
    Limit(
        "model_retries",
        edge(3),
        lambda n: provider(f"http-500-{n}", own(peer("asks", 1, 0))),
        error("500"),
    ),
    Limit(
        "model_busy_retries",
        edge(6),
        lambda n: provider(f"http-503-{n}", own(peer("asks", 1, 0))),
        error("503"),
        slow=True,
    ),
    Limit(
        "model_failures",
        edge(4),
        failing,
        Past("error", "5 model requests in a row", sign=lambda: not logged('"text":"Hi')()),
    ),
    Limit("model_malformed_calls", edge(3), malformed, error("(?i)malformed")),
    Limit(
        "model_key_seconds",
        [58, 62],
        lambda n: provider("m", key_command=f"sleep {n}; echo made-up-key"),
        error("within 60s"),
        slow=True,
        seconds=400,
    ),
    Limit("workflow_steps", edge(500), lambda n: delegating(1, n - 1), Past("timeout", "500")),
    Limit("workflow_rounds", edge(16), lambda n: delegating(n, 1), Past("timeout", "of 16")),
    Limit("workflow_default_depth", edge(4), delegation_depth, noted(logged("delegation_refused"))),
    Limit("mcp_servers", edge(64), mcp, refused("at most 64")),
    Limit("mcp_name", edge(32), mcp_name, refused("up to 32 letters")),
    Limit("mcp_tools", edge(1000), lambda n: mcp(tools=n), error("limit of 1000")),
    Limit("mcp_reply", edge(16 * MIB), lambda n: mcp(size=n), error("limit of 16 MiB")),
    Limit("mcp_call_seconds", [3, 6], lambda n: mcp(call=n), error("s0.*answer")),
    Limit("mcp_late_call_ms", [2700, 1800], late_mcp_call, Past("timeout"), within="error"),
    Limit("mcp_listing_seconds", [58, 62], lambda n: mcp(listing=n), error("60s"), slow=True),
    Limit(
        "network_open",
        edge(256),
        lambda n: connects(n, holds=1),
        noted(lambda: " 200 " not in summary()["trials"][0]["output"]),
    ),
    Limit("network_host_events", edge(20), connects, noted(logged("network_events"))),
    Limit("network_events", edge(500), lambda n: connects(n, 26), noted(logged("network_events"))),
    Limit("judge_shown", edge(MIB), judged, error("limit of 1 MiB")),
    Limit("score_count", edge(100), scores, error("limit of 100")),
    Limit("score_bytes", edge(64 * KIB), lambda n: scores(1, n), error("64 KiB|65536 bytes")),
    Limit("score_name", edge(100), score_name, refused("1 to 100 bytes")),
    Limit("score_name_written", edge(100), written_score_name, error("1 to 100 bytes")),
    Limit(
        "builtin_command",
        edge(131_000),
        builtin_command,
        Past("pass", sign=lambda: not logged('"path":"ran"')(), leaves=was_told),
    ),
    Limit("builtin_read", edge(32 * MIB), builtin_reads, noted(was_told)),
    Limit(
        "builtin_result",
        edge(64 * KIB),
        lambda n: told("[cut after", shell(letters(n))),
        noted(was_told),
    ),
    Limit(
        "report_output",
        edge(4 * KIB),
        lambda n: run({"script": [{"say": "x" * (n - 1) + "!"}]}),
        noted(lambda: "!" not in summary()["trials"][0]["output"]),
    ),
    Limit("report_sizes", [10, 10_000], failures, Past("fail", leaves=reports_fit), within="fail"),
    Limit("event_field", edge(8 * KIB), answer, noted(logged('"output":\\{"blob"'))),
]
