"""The Markdown that every page shares."""

import re
from collections.abc import Iterable, Sequence

NOTICE = "<!-- Written by docs/generate/main.py. Do not edit. -->"


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *filter(None, blocks)]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def title_of(type_name: str) -> str:
    """`RunManifest` becomes `Run manifest`."""
    words = re.findall(r"[A-Z][a-z0-9]*", type_name)
    capitals = {"Acp", "Ci", "Json", "Mcp"}
    text = " ".join(word.upper() if word in capitals else word.lower() for word in words)
    return text[0].upper() + text[1:]


def link(heading: str, file: str = "") -> str:
    return f"[{heading}]({file}#{heading.lower().replace(' ', '-')})"


def alternatives(choices: Iterable[str]) -> str:
    *others, last = dict.fromkeys(choices)
    return f"{', '.join(others)} or {last}" if others else last
