"""Commands that read stored runs."""

import json
import os
from pathlib import Path

from measure import PROOFMARK, agent, in_turns, measure, run_suite


def million_frames() -> None:
    ran = run_suite(
        {"runtimes": [agent("frames", 1_000_000)], "cases": [{"id": "a", "prompt": "Go."}]}
    )
    (log,) = Path(".proofmark/runs").glob("*/events.jsonl")
    print(f"run: {ran}; its log has {log.stat().st_size >> 20} MiB")
    verified, hashed = in_turns(
        5,
        lambda: measure(PROOFMARK, "verify", "latest"),
        lambda: measure("openssl", "dgst", "-sha256", log),
    )
    print(f"verify: {verified}; openssl: {hashed}: {verified.wall / hashed.wall:.2f}x the time")
    columns = "seq: 'BIGINT', ts: 'TIMESTAMPTZ', kind: 'TEXT', source: 'TEXT', "
    columns += "trial: 'TEXT', data: 'JSON', raw: 'JSON'"
    query = f"COPY (FROM read_ndjson('{log}', columns={{{columns}}})) "
    query += "TO 'duck.parquet' (COMPRESSION zstd)"
    python = os.environ["PROOFMARK_TEST_PYTHON"]
    exported, copied = in_turns(
        5,
        lambda: measure(PROOFMARK, "export", "latest", "--format", "parquet"),
        lambda: measure(python, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", query),
    )
    print(f"export: {exported}; DuckDB: {copied}: {exported.wall / copied.wall:.2f}x the time")


def history() -> None:
    """Over 1,000 runs of 200 trials, beside DuckDB's answer from the same runs' Parquet export."""
    case = {"prompt": "Go.", "script": [{"say": "Yes."}], "checks": [{"output_contains": "Yes"}]}
    suite = {"harness": "no-tool", "cases": [{"id": f"c{n}", **case} for n in range(200)]}
    for _ in range(1000):
        run_suite(suite)
    ask = [PROOFMARK, "history", "--format", "json"]
    first = measure(*ask)
    assert json.loads(first.said)["cases"][0]["strip"] == "." * 1000
    measure(PROOFMARK, "export", "--all", "--out", "all")
    query = "select \"case\", list(status order by run_id) from 'all/trials.parquet' group by all"
    python = os.environ["PROOFMARK_TEST_PYTHON"]
    script = "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()"
    ours, theirs = in_turns(5, lambda: measure(*ask), lambda: measure(python, "-c", script, query))
    print(f"first: {first}; indexed: {ours}")
    print(f"DuckDB: {theirs}: {ours.wall / theirs.wall:.2f}x the time")
