"""Reads Proofmark's outputs with other people's readers, and prints what they found as JSON."""

import glob
import json
import sys
from collections import Counter
from pathlib import Path

import duckdb
import jsonschema
import junitparser
import pyarrow
import pyarrow.parquet
import yaml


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
        files = [file for pattern in globs for file in root.glob(pattern)]
        specs += [(kind, file.name, yaml.safe_load(file.read_text())) for file in files]
    rejected = []
    for kind, name, spec in specs:
        schema = json.loads((root / f"specs/{kind}.schema.json").read_text())
        if not jsonschema.Draft202012Validator(schema).is_valid(spec):
            rejected.append(name)
    return {"accepted": len(specs) - len(rejected), "rejected": rejected}


print(json.dumps({"reports": reports, "schemas": schemas}[sys.argv[1]](sys.argv[2])))
