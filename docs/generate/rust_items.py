"""Reads structs, `words!` enums and type aliases, with their doc comments, from formatted Rust."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# Doc comments and attributes, which come before an item, a field or a variant.
PREAMBLE = r"(?P<preamble>(?:^ *(?:///.*|#\[[^\]]*\])\n)*)"
PUBLIC = r"(?:pub(?:\(\w+\))? )?"
ITEM = re.compile(
    PREAMBLE + rf"^(?P<indent> *){PUBLIC}(?P<keyword>struct|enum) (?P<name>\w+) \{{\n"
    r"(?P<body>(?s:.*?))^(?P=indent)\}",
    re.MULTILINE,
)
FIELD = re.compile(PREAMBLE + rf"^ *{PUBLIC}(?P<name>\w+): (?P<type>.+),$", re.MULTILINE)
WORD = re.compile(PREAMBLE + r'^ *\w+ = "(?P<word>[^"]+)",$', re.MULTILINE)
ALIAS = re.compile(r"^pub type (\w+) = (.+);$", re.MULTILINE)


@dataclass(frozen=True)
class Field:
    name: str
    rust_type: str
    doc: str
    is_flattened: bool
    may_be_absent: bool


@dataclass(frozen=True)
class Struct:
    doc: str
    fields: list[Field]


@dataclass(frozen=True)
class Words:
    doc: str
    meanings: dict[str, str]


@dataclass(frozen=True)
class Alias:
    rust_type: str


Item = Struct | Words | Alias


def without_tests(path: Path) -> str:
    return re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text(encoding="utf-8"))[0]


def doc_of(match: re.Match[str]) -> str:
    text = " ".join(re.findall(r"/// ?(.*)", match["preamble"]))
    # A link to a Rust item means nothing outside rustdoc.
    return re.sub(r"\[(`[^`]+`)\](?:\([^)]*\))?", r"\1", text)


def fields_of(body: str) -> Iterator[Field]:
    for field in FIELD.finditer(body):
        serde = " ".join(re.findall(r"#\[serde\(([^\]]*)\)\]", field["preamble"]))
        if re.search(r"\bskip\b", serde):
            continue
        renamed = re.search(r'rename = "([^"]+)"', serde)
        yield Field(
            name=renamed[1] if renamed else field["name"],
            rust_type=field["type"],
            doc=doc_of(field),
            is_flattened="flatten" in serde,
            may_be_absent="skip_serializing_if" in serde,
        )


def items_in(paths: Iterable[Path]) -> dict[str, Item]:
    items: dict[str, Item] = {}
    for path in sorted(paths):
        source = without_tests(path)
        items.update((name, Alias(target)) for name, target in ALIAS.findall(source))
        for item in ITEM.finditer(source):
            if item["keyword"] == "struct":
                items[item["name"]] = Struct(doc_of(item), list(fields_of(item["body"])))
            elif words := {word["word"]: doc_of(word) for word in WORD.finditer(item["body"])}:
                items[item["name"]] = Words(doc_of(item), words)
    return items
