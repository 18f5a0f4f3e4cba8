"""Reads Proofmark's outputs with other people's readers, and prints what they found as JSON."""

import base64
import glob
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import jsonschema
import junitparser
import pyarrow
import pyarrow.parquet
import yaml
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def with_duckdb(out):
    def query(select, name):
        return duckdb.sql(select.format(f"'{out}/{name}.parquet'")).fetchall()

    [(time,)] = query("select distinct typeof(ts) from {}", "events")
    return {
        "statuses": dict(query("select status, count(*) from {} group by 1", "trials")),
        "events": query("select count(*) from {} where json_valid(data)", "events")[0][0],
        "checks": query("select count(*) from {}", "checks")[0][0],
        "time": "UTC microseconds" if time == "TIMESTAMP WITH TIME ZONE" else time,
    }


def with_pyarrow(out):
    def table(name):
        files = glob.glob(f"{out}/{name}.parquet")
        return pyarrow.concat_tables(pyarrow.parquet.read_table(file) for file in files)

    time = table("events").schema.field("ts").type
    return {
        "statuses": Counter(table("trials")["status"].to_pylist()),
        "events": table("events").num_rows,
        "checks": table("checks").num_rows,
        "time": "UTC microseconds" if time == pyarrow.timestamp("us", "UTC") else str(time),
    }


def with_junitparser(out):
    files = glob.glob(f"{out}/junit.xml")
    suites = [suite for file in files for suite in junitparser.JUnitXml.fromfile(file)]
    cases = [case for suite in suites for case in suite]
    results = [result for case in cases for result in case.result]
    assert all(result.message and result.text for result in results)
    return {
        "suites": [suite.name for suite in suites],
        "names": len({case.name for case in cases}),
        "passed": sum(case.is_passed for case in cases),
        **Counter(type(result).__name__ for result in results),
    }


def reports(out):
    return {
        "duckdb": with_duckdb(out),
        "pyarrow": with_pyarrow(out),
        "junit": with_junitparser(out),
    }


def schemas(checkout):
    root = Path(checkout)
    places = {
        "suite": ["specs/*.yaml", "runner/engine/probes/*.yaml", "fixtures/probed/*.yaml"],
        "harness": ["runner/spec/presets/*.yaml"],
    }
    specs = [("suite", "misspelt", {"cases": [{"id": "a", "promt": "Go."}]})]
    for kind, globs in places.items():
        files = {file for pattern in globs for file in root.glob(pattern)}
        files -= {root / "runner/spec/presets/workflows.yaml"}  # A table, and no harness.
        specs += [(kind, file.name, yaml.safe_load(file.read_text())) for file in files]
    rejected = []
    for kind, name, spec in specs:
        schema = json.loads((root / f"specs/{kind}.schema.json").read_text())
        if not jsonschema.Draft202012Validator(schema).is_valid(spec):
            rejected.append(name)
    return {"accepted": len(specs) - len(rejected), "rejected": rejected}


def trajectory(file):
    validator = [sys.executable, "-m", "harbor.utils.trajectory_validator", file]
    subprocess.run(validator, check=True, stdout=sys.stderr)
    read = json.loads(Path(file).read_text())
    steps = read["steps"]
    return {
        "agent": read["agent"]["name"],
        "calls": sum(len(step.get("tool_calls", [])) for step in steps),
        "results": sum(len(step.get("observation", {}).get("results", [])) for step in steps),
        "prompt_tokens": sum(step.get("metrics", {}).get("prompt_tokens", 0) for step in steps),
    }


def ids_as_base64(fields):
    """OTLP's JSON departs from protobuf's in one thing: ids are hex."""
    for key in {"traceId", "spanId", "parentSpanId"} & fields.keys():
        fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
    return fields


def traces(file):
    spans = []
    for line in Path(file).read_text().splitlines():
        fields = json.loads(line, object_hook=ids_as_base64)
        request = json_format.ParseDict(fields, ExportTraceServiceRequest())
        spans += request.resource_spans[0].scope_spans[0].spans
    known = {(span.trace_id, span.span_id) for span in spans}
    for span in spans:
        assert (len(span.trace_id), len(span.span_id)) == (16, 8)
        assert not span.parent_span_id or (span.trace_id, span.parent_span_id) in known
        assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
    described = [{pair.key: pair.value for pair in span.attributes} for span in spans]
    chats = [span for span in described if "gen_ai.request.model" in span]
    return {
        "operations": Counter(span["gen_ai.operation.name"].string_value for span in described),
        "input_tokens": sum(span["gen_ai.usage.input_tokens"].int_value for span in chats),
    }


def exports(out):
    files = sorted(glob.glob(f"{out}/atif/*.json"))
    return {"atif": [trajectory(f) for f in files], "otlp": traces(f"{out}/traces.otlp.jsonl")}


def query(sql):
    return len(duckdb.sql(sql).fetchall())


def execute(sql):
    duckdb.execute(sql)


def peak(command):
    """In KiB, from /proc: a child's own resource usage would start at this process's size."""
    script = f"{command} >/dev/null 2>&1 & pid=$!; while cat /proc/$pid/status 2>/dev/null; do "
    script += "grep -qs VmHWM /proc/$pid/status || break; sleep 0.01; done; wait $pid"
    said = subprocess.run(["sh", "-c", script], check=True, capture_output=True, text=True).stdout
    return max(map(int, re.findall(r"VmHWM:\s+(\d+)", said)))


readers = {reader.__name__: reader for reader in (reports, schemas, exports, query, execute, peak)}
print(json.dumps(readers[sys.argv[1]](sys.argv[2])))
