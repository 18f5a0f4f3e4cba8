"""Wraps a built binary as an archive, a wheel and npm packages: pack.py BINARY TARGET OUT."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION: str = PACKAGE["version"]
SUMMARY: str = tomllib.loads((ROOT / "runner/cli/Cargo.toml").read_text())["package"]["description"]
# `proofmark` on PyPI is an unrelated project.
WHEEL = "proofmark-cli"
COMPLETIONS = {"bash": "proofmark.bash", "zsh": "_proofmark", "fish": "proofmark.fish"}

# Each file's content and mode, by its path.
Files = dict[str, tuple[bytes, int]]


@dataclass(frozen=True)
class Platform:
    """What npm and pip call a target."""

    os: str
    cpu: str
    wheel_tags: list[str]

    @property
    def npm_name(self) -> str:
        return f"proofmark-{self.os}-{self.cpu}"


def linux(cpu: str, machine: str) -> Platform:
    """A static binary serves both C libraries."""
    return Platform("linux", cpu, [f"manylinux_2_17_{machine}", f"musllinux_1_1_{machine}"])


PLATFORMS = {
    "x86_64-unknown-linux-gnu": linux("x64", "x86_64"),
    "aarch64-unknown-linux-gnu": linux("arm64", "aarch64"),
    "x86_64-apple-darwin": Platform("darwin", "x64", ["macosx_11_0_x86_64"]),
    "aarch64-apple-darwin": Platform("darwin", "arm64", ["macosx_11_0_arm64"]),
}


def text(content: str) -> tuple[bytes, int]:
    return content.encode(), 0o644


def program(path: Path) -> tuple[bytes, int]:
    return path.read_bytes(), 0o755


def notices() -> Files:
    names = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"]
    return {name: text((ROOT / name).read_text()) for name in names}


def write_tar(path: Path, folder: str, files: Files) -> None:
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for name, (content, mode) in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size, entry.mode = len(content), mode
            archive.addfile(entry, io.BytesIO(content))


def write_archive(binary: Path, target: str, out: Path) -> None:
    """The action and cargo-binstall both depend on these names."""
    files = notices() | {"proofmark": program(binary)}
    for shell, name in COMPLETIONS.items():
        script = subprocess.check_output([binary, "completions", shell], text=True)
        files[f"completions/{name}"] = text(script)
    folder = f"proofmark-v{VERSION}-{target}"
    write_tar(out / f"{folder}.tar.gz", folder, files)


def write_npm(name: str, fields: dict[str, object], files: Files, out: Path) -> None:
    common = {"name": name, "version": VERSION, "description": SUMMARY}
    manifest = json.dumps(common | {"license": PACKAGE["license"]} | fields, indent=2)
    files = notices() | files | {"package.json": text(manifest)}
    write_tar(out / f"{name}-{VERSION}.tgz", "package", files)


def write_npm_packages(binary: Path, platform: Platform, out: Path) -> None:
    """There is no install script, so they work through mirrors and with scripts off."""
    own: dict[str, object] = {"os": [platform.os], "cpu": [platform.cpu]}
    write_npm(platform.npm_name, own, {"proofmark": program(binary)}, out)
    each = {other.npm_name: VERSION for other in PLATFORMS.values()}
    main: dict[str, object] = {"bin": {"proofmark": "launcher.sh"}, "optionalDependencies": each}
    write_npm("proofmark", main, {"launcher.sh": program(ROOT / "packaging/launcher.sh")}, out)


def record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(binary: Path, platform: Platform, out: Path) -> None:
    """An installer puts the binary itself on PATH, so no Python starts."""
    stem = f"{WHEEL.replace('-', '_')}-{VERSION}"
    info = f"{stem}.dist-info"
    metadata = (
        f"Metadata-Version: 2.4\nName: {WHEEL}\nVersion: {VERSION}\nSummary: {SUMMARY}\n"
        f"License-Expression: {PACKAGE['license']}\nDescription-Content-Type: text/markdown\n"
        f"License-File: LICENSE-APACHE\nLicense-File: LICENSE-MIT\n\n"
    )
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platform.wheel_tags)
    files = {f"{info}/licenses/{name}": it for name, it in notices().items() if "LICENSE" in name}
    files |= {
        f"{stem}.data/scripts/proofmark": program(binary),
        f"{info}/METADATA": text(metadata + (ROOT / "README.md").read_text()),
        f"{info}/WHEEL": text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\n{tags}"),
    }
    records = "".join(record(name, content) for name, (content, _) in files.items())
    files[f"{info}/RECORD"] = text(f"{records}{info}/RECORD,,\n")
    path = out / f"{stem}-py3-none-{'.'.join(platform.wheel_tags)}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, (content, mode) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def main(binary: Path, target: str, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    write_archive(binary, target, out)
    write_npm_packages(binary, PLATFORMS[target], out)
    write_wheel(binary, PLATFORMS[target], out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]))
