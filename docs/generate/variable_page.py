"""variables.md: the variables that the source names, each joined with its description."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from layout import page, table
from rust_items import without_tests
from sources import REPOSITORY, descriptions_in, require_none

RUNNER = REPOSITORY / "runner"
RUNTIMES = RUNNER / "runtimes"

INTRODUCTION = """\
The environment variables that Proofmark reads and sets, and then the variables of a descriptor's
[launch templates](#launch-templates). A trial gets none of your other variables, unless the suite
lists them in `pass_env` or `secrets`."""
TEMPLATES = """\
The `launch` of a [descriptor](descriptors.md) can use these.
[Adding a runtime](../adding-a-runtime.md#templates) has the rules by which a template is filled."""

# A string in capitals, unless the compiler reads it with `env!`.
CAPITALS = re.compile(r'(?<!env!\()"([A-Z][A-Z0-9_]*[A-Z0-9])"')
# A closure that reads variables by the ends of their names.
PREFIXER = re.compile(r'let (\w+) = \|name: &str\| .*format!\("([A-Z_]+)\{name\}"')


def with_whole_names(source: str) -> str:
    for closure, prefix in PREFIXER.findall(source):
        source = re.sub(rf'(?<![\w.]){closure}\("', f'{closure}("{prefix}', source)
    return source


def environment_names() -> tuple[set[str], set[str]]:
    """The strings that look like a variable's name, and the plain words that may be one."""
    words: set[str] = set()
    for path in RUNNER.glob("*/src/**/*.rs"):
        if "tests" not in path.relative_to(RUNNER).with_suffix("").parts:
            words.update(CAPITALS.findall(with_whole_names(without_tests(path))))
    for path in (RUNTIMES / "descriptors").glob("*.yaml"):
        # A vendor's own settings are left out; these descriptors start the user's own agent.
        name = r"[A-Z][A-Z0-9_]+" if path.stem in ("acp", "command", "http") else r"PROOFMARK_\w+"
        words.update(re.findall(rf"^ +({name}):", path.read_text(encoding="utf-8"), re.MULTILINE))
    return {word for word in words if "_" in word}, words


def environment_sections() -> Iterator[str]:
    groups = descriptions_in("environment")
    ignored: list[str] = groups.pop("ignored")
    required, found = environment_names()
    described: set[str] = set()
    gone: set[str] = set()
    for heading, entries in groups.items():
        rows = []
        for patterns, meaning in entries.items():
            names: list[str] = []
            for pattern in patterns.split():
                matches = sorted(name for name in found if fnmatchcase(name, pattern))
                names += matches
                if not matches:
                    gone.add(pattern)
            described.update(names)
            rows.append([", ".join(f"`{name}`" for name in names), meaning])
        yield f"## {heading}\n\n{table(['Variable', 'Meaning'], rows)}"
    missing = {name for name in required - described if name not in ignored}
    require_none(missing, "variables with no description", "environment")
    require_none(gone, "described, but gone from the source", "environment")


def template_section() -> str:
    general = without_tests(RUNTIMES / "src/launch/variables.rs")
    names = re.findall(r'^ {8}"(\w+)":', general, re.MULTILINE)
    for path in sorted((RUNTIMES / "src/vendor").glob("*.rs")):
        names += re.findall(r'variables: Map::from_iter\(\[\("(\w+)"', without_tests(path))
    meanings: dict[str, str] = descriptions_in("templates")
    require_none(set(names) - set(meanings), "variables with no description", "templates")
    require_none(set(meanings) - set(names), "described, but gone from the source", "templates")
    rows = ([f"`{name}`", meanings[name]] for name in names)
    return f"## Launch templates\n\n{TEMPLATES}\n\n{table(['Variable', 'Holds'], rows)}"


def variable_page() -> str:
    return page("Variables", INTRODUCTION, *environment_sections(), template_section())
