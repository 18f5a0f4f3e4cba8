"""The limits on specs, datasets, templates and options."""

import gzip
import json
import os
import subprocess
import zipfile
from pathlib import Path

from limits_rig import (
    GIB,
    HI,
    KIB,
    MIB,
    Job,
    Json,
    Limit,
    Past,
    edge,
    harness,
    logged,
    noted,
    refused,
    run,
    suite,
    validate,
    write,
)
from measure import PROOFMARK, measure

PARQUET = """
import sys, pyarrow, pyarrow.parquet
rows = [pyarrow.array(["x" * 2**20])] * int(sys.argv[1])
table = pyarrow.table({"n": pyarrow.chunked_array(rows)})
pyarrow.parquet.write_table(table, "rows.parquet", use_dictionary=False, write_batch_size=1)
"""


def spec_bytes(size: int) -> Job:
    return Job(["validate", write("suite.yaml", f"{json.dumps(suite())}\n".ljust(size, "#"))])


def with_vars(text: str) -> Job:
    """With a list for its text, the file has 5 levels and 17 values, keys included."""
    whole = json.dumps(suite({"vars": {"v": "TEXT"}})).replace('"TEXT"', text)
    return Job(["validate", write("suite.yaml", f"# YAML\n{whole}")])


def spec_text(size: int) -> Job:
    """Aliases repeat 1 MiB. The suite's own keys and values have 34 bytes."""
    whole, rest = divmod(size - 34, MIB)
    return with_vars(f"[&a {'x' * MIB}, {'*a,' * (whole - 1)} {'x' * rest}]")


def nested_aliases(levels: int) -> Job:
    lists = (f"&a{n + 1} [{f'*a{n},' * 9}]" for n in range(levels))
    return with_vars(f"[&a0 [x], {', '.join(lists)}]")


def inheritance(files: int) -> Job:
    for n in range(1, files + 1):
        parent = {"inherits": f"{n + 1}.yaml"} if n < files else {}
        write(f"{n}.yaml", json.dumps({"name": f"h{n}", **parent}))
    return validate(harness="1.yaml")


def dataset(name: str, content: str | bytes = "", prompt: str = "Go {{ n | length }}.") -> Job:
    if content:
        write(name, content)
    cases = [{"dataset": name, "prompt": prompt, "script": [HI]}]
    return Job(["validate", write("suite.json", json.dumps({"cases": cases}))])


def zipped(head: bytes, piece: bytes, size: int, tail: bytes) -> bytes:
    """With `size` bytes of the piece, repeated. Each MiB is a member, which is compressed once."""
    block = piece * (MIB // len(piece))
    whole, rest = divmod(size, MIB)
    return gzip.compress(head) + gzip.compress(block) * whole + gzip.compress(block[:rest] + tail)


def dataset_text(size: int) -> Job:
    return dataset("rows.csv.gz", zipped(b"n\n", b"x" * (MIB - 1) + b"\n", size - 3, b"\n"))


def zeros(values: int) -> str:
    """A row of that many values: a list, and its items."""
    return '{"n":[' + "0," * (values - 2) + "0]}"


def holder_values(values: int) -> Job:
    whole, rest = divmod(values - 1, 1000)
    rows = [zeros(999)] * (whole - 1) + [zeros(999 + rest)]
    return dataset("rows.json", '{"rows":[' + ",".join(rows) + "]}")


def holder_bytes(size: int) -> Job:
    rows = '{"rows":[' + f'{{"n":"{"x" * 1000}"}},' * (size // 1010) + '{"n":"'
    return dataset("rows.json", rows.ljust(size - 4, "x") + '"}]}')


def glob_files(count: int) -> Job:
    for n in range(count):
        write(f"rows/{n}.jsonl", '{"n":"x"}')
    return dataset("rows/*.jsonl")


def parquet_column(mib: int) -> Job:
    subprocess.run([os.environ["PROOFMARK_TEST_PYTHON"], "-c", PARQUET, str(mib)], check=True)
    return dataset("rows.parquet")


def write_workbook(rows: list[str], texts: list[str]) -> None:
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(kind: str, target: str) -> str:
        link = f'<Relationship Id="r" Type="{kinds}/{kind}" Target="{target}"/>'
        return f"<Relationships>{link}</Relationships>"

    sheets = '<sheets><sheet name="s" sheetId="1" r:id="r"/></sheets>'
    parts = {
        "_rels/.rels": links("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kinds}">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": links("worksheet", "worksheets/s.xml"),
        "xl/worksheets/s.xml": f"<worksheet><sheetData>{''.join(rows)}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst>{''.join(texts)}</sst>",
    }
    with zipfile.ZipFile("rows.xlsx", "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)


def workbook(size: int) -> Job:
    """Nearly all of it is shared texts, and the archive's comment makes up the rest."""
    texts, cells, used = ["<si><t>n</t></si>"], ['<row><c t="s"><v>0</v></c></row>'], 0
    while used < size - 40_000:
        cells.append(f'<row><c t="s"><v>{len(texts)}</v></c></row>')
        texts.append(f"<si><t>{len(texts):x<32000}</t></si>")
        used += len(cells[-1]) + len(texts[-1])
    write_workbook(cells, texts)
    with zipfile.ZipFile("rows.xlsx", "a") as book:
        book.comment = b" " * (size - Path("rows.xlsx").stat().st_size)
    return dataset("rows.xlsx")


def workbook_columns(count: int) -> Job:
    """The prompt needs the last of them."""
    names = [*(f"c{n}" for n in range(count - 1)), "n"]
    row = "".join(f'<c t="s"><v>{n}</v></c>' for n in range(count))
    rows = [f"<row>{row}</row>", f"<row>{'<c><v>1</v></c>' * count}</row>"]
    write_workbook(rows, [f"<si><t>{name}</t></si>" for name in names])
    return dataset("rows.xlsx")


def filled(size: int) -> Job:
    whole, rest = divmod(size, MIB)
    return dataset("one.csv", "n\n" + "x" * MIB, "{{ n }}" * whole + "x" * rest)


def steps(count: int, row_bytes: int = 1) -> Job:
    """A step makes 64 bytes, and the rest of the expression takes a few more."""
    return dataset("one.csv", "n\n" + "x" * row_bytes, f"{{{{ n * {count * 64 // row_bytes} }}}}")


def answers(count: int) -> Job:
    texts = [f"no{n}" for n in range(count - 1)] + ["Hi."]
    return run({"vars": {"texts": texts}, "checks": [{"output_contains": "{{ texts }}"}]})


def chain(agents: int = 2, **keys: object) -> Job:
    members = [{"id": f"a{n}", "role": "Work."} for n in range(agents)]
    spec = harness(workflow={"mode": "chain", **keys}, agents=members)
    return run({"script": [HI] * agents}, harness=spec)


def corrections(count: int, **config: int) -> Job:
    typed = {"output_schema": {"type": "object"}, "config": config}
    return run({"script": [HI] * count + [{"say": "{}"}]}, harness=harness(agents=[typed]))


def gated(*options: object) -> Job:
    measure(PROOFMARK, *run().words)
    return run(None, "--baseline", *options)


def labels(count: int = 1, key: int = 2, value: int = 1) -> Job:
    return run(None, *(f"--label={n:k>{key}}={'v' * value}" for n in range(count)))


def image(size: int) -> Job:
    return run({"images": [write("a.png", b"\x89PNG\r\n\x1a\n".ljust(size, b"\0"))]})


def rubric(criteria: int = 1, votes: int = 1) -> Job:
    names = [f"c{n}" for n in range(criteria)]
    reply = {"criteria": [{"name": name, "evidence": "So.", "verdict": "pass"} for name in names]}
    judge: Json = {"criteria": [{"name": name, "text": f"It is {name}."} for name in names]}
    judge |= {"votes": votes, "script": [{"say": json.dumps(reply)}] * votes}
    return run({"checks": [{"judge": judge}]}, judge_model="scripted")


def user_turns(count: int, **keys: int) -> Job:
    script = [{"say": "More."}] * (count - 1) + [{"say": "Last."}]
    user = {"goal": "Chat.", "script": script, **keys}
    return run({"user": user, "script": [HI] * (count + 1)})


def secret(size: int) -> Job:
    return Job(run(secrets=["SECRET"]).words, variables={"SECRET": "q7Zk2w"[:size]})


LIMITS = [
    Limit("spec_bytes", edge(32 * MIB), spec_bytes, refused("limit of 32 MiB")),
    Limit(
        "spec_levels",
        edge(48, 100_000),
        lambda n: with_vars("[" * (n - 4) + "]" * (n - 4)),
        refused("48 levels"),
    ),
    Limit(
        "spec_values",
        edge(2_000_000),
        lambda n: with_vars(f"[{'x,' * (n - 17)}]"),
        refused("2000000 values"),
    ),
    Limit(
        "spec_aliases",
        edge(200_000),
        lambda n: with_vars(f"[&a x, {'*a,' * n}]"),
        refused("200000 values from aliases"),
    ),
    Limit("spec_text", edge(64 * MIB, 6000 * MIB), spec_text, refused("64 MiB of text")),
    Limit("spec_nested_aliases", [4, 12], nested_aliases, refused("values from aliases")),
    Limit("spec_inheritance", edge(16), inheritance, refused("limit of 16 files")),
    Limit(
        "dataset_rows",
        edge(1_000_000),
        lambda n: dataset("rows.csv", "n\n" + "1\n" * n),
        refused("limit of 1000000"),
    ),
    Limit(
        "dataset_text",
        edge(4 * GIB),
        dataset_text,
        refused("limit of 4 GiB"),
        slow=True,
        seconds=600,
    ),
    # Text is counted as it is read, a buffer at a time.
    Limit(
        "dataset_gap",
        [64 * MIB - 64 * KIB, 64 * MIB + 64 * KIB],
        lambda n: dataset("rows.jsonl.gz", zipped(b'{"n":"x"}', b"\n", n, b'{"n":"y"}')),
        refused("limit of 64 MiB"),
    ),
    Limit(
        "dataset_csv_row",
        edge(32 * MIB, 3200 * MIB),
        lambda n: dataset("rows.csv.gz", zipped(b"n\n", b"x", n, b"\n")),
        refused("limit of (32|64) MiB"),
    ),
    Limit(
        "dataset_json_row",
        edge(32 * MIB, 3200 * MIB),
        lambda n: dataset("rows.jsonl.gz", zipped(b'{"n":"', b"x", n - 8, b'"}\n')),
        refused("limit of 32 MiB"),
    ),
    Limit(
        "dataset_row_values",
        edge(1_000_000),
        lambda n: dataset("rows.jsonl", zeros(n)),
        refused("limit of 1000000 values"),
    ),
    Limit("dataset_holder_bytes", edge(32 * MIB), holder_bytes, refused("limit of 32 MiB")),
    Limit("dataset_holder_values", edge(4_000_000), holder_values, refused("4000000 values")),
    Limit("dataset_glob", edge(10_000), glob_files, refused("limit of 10000")),
    Limit("dataset_parquet_mib", edge(1023), parquet_column, refused("1024 MiB"), slow=True),
    Limit("dataset_workbook", edge(256 * MIB), workbook, refused("limit of 256 MiB")),
    Limit("dataset_columns", edge(16_384), workbook_columns, refused("limit of 16384")),
    Limit(
        "template_bytes", edge(64 * MIB, 65 * MIB, 6000 * MIB), filled, refused("limit of 64 MiB")
    ),
    Limit("template_steps", [9990, 10_020], steps, refused("limit of 10000 steps")),
    Limit("template_row_steps", [10_980, 11_040], lambda n: steps(n, 1000), refused("each byte")),
    Limit("template_answers", edge(1000), answers, refused("limit of 1000")),
    Limit("workflow_agents", edge(64), chain, refused("64 agents")),
    Limit("workflow_depth", edge(16), lambda n: chain(max_task_depth=n), refused("depth of 16")),
    Limit(
        "workflow_retries",
        edge(20),
        lambda n: chain(config={"max_retries": n}),
        refused("20 retries"),
    ),
    Limit(
        "workflow_corrections",
        edge(20),
        lambda n: corrections(n, output_retries=n),
        refused("at most 20"),
    ),
    Limit("workflow_default_corrections", edge(2), corrections, Past("fail", "schema|JSON")),
    Limit(
        "plan_trials",
        edge(1_000_000, 2_000_000),
        lambda n: run(None, "--dry-run", repeats=n),
        refused("limit of 1000000"),
    ),
    Limit("gate_rounds", edge(100), lambda n: gated("latest", "--max-rounds", n), refused("100")),
    Limit("gate_pool", edge(1000), lambda n: gated(f"last:{n}"), refused("1 to 1000")),
    Limit("label_count", edge(64), labels, refused("64")),
    Limit("label_key", edge(100), lambda n: labels(key=n), refused("up to 100")),
    Limit("label_value", edge(1000), lambda n: labels(value=n), refused("1000 bytes")),
    Limit("timeout", edge(7 * 24 * 3600), lambda n: run(timeout=f"{n}s"), refused("7 days")),
    Limit("image", edge(20 * MIB), image, refused("20 MiB")),
    Limit("judge_criteria", edge(100), rubric, refused("limit of 100")),
    Limit("judge_votes", [9, 11], lambda n: rubric(votes=n), refused("up to 9")),
    Limit("user_turns", edge(100), lambda n: user_turns(n, max_turns=n), refused("1 to 100")),
    Limit("user_default_turns", edge(5), user_turns, noted(lambda: not logged('"prompt":"Last')())),
    Limit("trial_retries", edge(100), lambda n: run(None, "--retries", n), refused("100")),
    Limit("shortest_secret", [6, 5], secret, refused("6 bytes")),
]
