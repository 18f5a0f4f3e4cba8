"""commands.md: the `--help` of every command."""

import re
from collections.abc import Iterator
from pathlib import Path

from layout import link, page, table
from sources import output_of

INTRODUCTION = """\
Each section is that command's `--help`. A `RUN` has [several forms](../history.md#naming-a-run),
and [Results](../reports.md#exit-codes) lists the exit codes."""


def helps(binary: Path, *command: str) -> Iterator[tuple[str, str]]:
    """The name and help of this command, and then of each one below it."""
    lines = output_of(binary, *command, "--help").splitlines()
    text = "\n".join(line.rstrip() for line in lines)
    yield " ".join(["proofmark", *command]), text
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        if name != "help":
            yield from helps(binary, *command, name)


def command_page(binary: Path) -> str:
    commands = list(helps(binary))
    index = table(["Command", "Does"], ([link(n), text.splitlines()[0]] for n, text in commands))
    sections = (f"## {name}\n\n```text\n{text}\n```" for name, text in commands)
    return page("Commands", INTRODUCTION, index, *sections)
