"""Where the facts come from: the binary, the checkout, and the files in descriptions/."""

import subprocess
import tomllib
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent


class GenerationError(Exception):
    """A page cannot be made. The message says what to change."""


def output_of(binary: Path, *arguments: str) -> str:
    """Runs with no environment, so that no setting of this machine reaches a page."""
    try:
        ran = subprocess.run(
            [binary, *arguments], env={}, capture_output=True, encoding="utf-8", check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise GenerationError(f"cannot run {binary}: {error}") from error
    return ran.stdout


def descriptions_in(name: str) -> dict[str, Any]:
    return tomllib.loads((HERE / "descriptions" / f"{name}.toml").read_text(encoding="utf-8"))


def require_none(names: set[str], problem: str, file: str) -> None:
    if names:
        listed = ", ".join(sorted(names))
        raise GenerationError(f"{problem}: {listed}; edit docs/generate/descriptions/{file}.toml")


class Descriptions:
    """Descriptions by type and field. One that is given here replaces the source's own."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.texts: dict[str, str] = {
            f"{owner}.{field}": text
            for owner, fields in descriptions_in(file).items()
            for field, text in fields.items()
        }
        self.unused = set(self.texts)

    def of(self, owner: str, field: str, otherwise: str) -> str:
        key = f"{owner}.{field}"
        self.unused.discard(key)
        return self.texts.get(key, otherwise)

    def require_all_used(self) -> None:
        require_none(self.unused, "described, but gone from the source", self.file)
