#!/usr/bin/env python3
"""Writes the pages of docs/reference from a Proofmark binary and from the source."""

import argparse
import sys
from pathlib import Path

from command_page import command_page
from record_pages import descriptor_page, event_page
from sources import REPOSITORY, GenerationError
from spec_pages import spec_pages
from variable_page import variable_page


def pages(binary: Path) -> dict[Path, str]:
    texts = {
        "commands": command_page(binary),
        **spec_pages(binary),
        "events": event_page(),
        "descriptors": descriptor_page(),
        "variables": variable_page(),
    }
    return {REPOSITORY / "docs/reference" / f"{name}.md": text for name, text in texts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a `proofmark` built from this checkout")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if stale")
    arguments = parser.parse_args()
    try:
        wanted = pages(arguments.binary.absolute())
    except GenerationError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2

    stale = [
        path
        for path, text in wanted.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    ]
    for path in stale:
        if arguments.check:
            name = path.relative_to(REPOSITORY)
            print(f"{name} is stale; run docs/generate/main.py {arguments.binary}", file=sys.stderr)
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(wanted[path], encoding="utf-8")
    return 1 if arguments.check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
