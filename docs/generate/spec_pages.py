"""suite.md and harness.md: every key of the JSON Schemas that the binary prints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from layout import alternatives, link, page, table, title_of
from sources import Descriptions, output_of

Schema = dict[str, Any]

SUITE = """\
Every key of a suite, and of `proofmark.yaml`. [Suites](../suites.md) and [Checks](../checks.md)
explain them with examples. `proofmark schema suite` prints the same as a JSON Schema."""
HARNESS = """\
Every key of a harness. [Harnesses](../harnesses.md) explains them with examples, and
`proofmark schema harness` prints the same as a JSON Schema. An advisory key is accepted and has no
effect. `proofmark explain FILE` says which keys a runtime honours."""
# A suite's schema holds a harness's under this name.
HARNESS_ROOT = "HarnessFile"
TYPES = {"string": "text", "object": "mapping", "array": "list"}


def choices_of(schema: Schema) -> list[Schema]:
    return [*schema.get("anyOf", []), *schema.get("oneOf", [])]


def keys_of(schema: Schema) -> Iterator[tuple[str, Schema, str, bool]]:
    """Each key with its schema and description, and whether it is required."""
    for key, value in schema.get("properties", {}).items():
        value = value if isinstance(value, dict) else {}
        yield key, value, value.get("description", ""), key in schema.get("required", [])
    for choice in schema.get("oneOf", []):
        for key, value, _, _ in keys_of(choice):
            yield key, value, choice.get("description", ""), False


class SpecWriter:
    """Writes a table for the root, and one for each mapping that it leads to."""

    def __init__(self, root: str, schema: Schema, descriptions: Descriptions) -> None:
        self.definitions: dict[str, Schema] = {**schema["$defs"], root: schema}
        self.descriptions = descriptions
        self.reached = [root]

    def sections(self) -> Iterator[str]:
        # Writing a table adds the mappings that it links to, so the list grows as it is walked.
        for name in self.reached:
            schema = self.definitions[name]
            is_root = name == self.reached[0]
            yield "## Top level" if is_root else f"## {title_of(name)}"
            if not is_root:
                yield schema.get("description", "")
            if "oneOf" in schema:
                yield "Write exactly one of these."
            yield table(["Key", "Value", "Meaning"], self.rows(name, schema))

    def rows(self, name: str, schema: Schema) -> Iterator[list[str]]:
        for key, value, description, is_required in keys_of(schema):
            kinds = alternatives(self.kinds(value)) + ("; required" if is_required else "")
            yield [f"`{key}`", kinds, self.descriptions.of(name, key, description)]
        for choice in schema.get("oneOf", []):
            if "const" in choice:
                yield [f"`{choice['const']}`", "none: the word alone", choice["description"]]

    def kinds(self, schema: Schema) -> list[str]:
        """The forms that a value may take."""
        if "$ref" in schema:
            return self.named(schema["$ref"].rpartition("/")[2])
        if choices := choices_of(schema):
            return [kind for choice in choices for kind in self.kinds(choice)]
        if "enum" in schema or "const" in schema:
            return [f"`{word}`" for word in schema.get("enum") or [schema["const"]]]
        if "properties" in schema:
            return ["`{" + ", ".join(schema["properties"]) + "}`"]
        types = schema.get("type", "any")
        listed = [types] if isinstance(types, str) else types
        return [self.plain(name, schema) for name in listed if name != "null"]

    def plain(self, name: str, schema: Schema) -> str:
        kind = TYPES.get(name, name)
        inner = schema.get({"array": "items", "object": "additionalProperties"}.get(name, ""))
        if not isinstance(inner, dict) or not inner:
            return kind
        kinds = self.kinds(inner)
        items = alternatives(kinds)
        return f"{kind} of ({items})" if len(kinds) > 1 else f"{kind} of {items}"

    def named(self, name: str) -> list[str]:
        if name == HARNESS_ROOT:
            return ["[Harness](harness.md)"]
        if not any(keys_of(self.definitions[name])):
            return self.kinds(self.definitions[name])
        if name not in self.reached:
            self.reached.append(name)
        return [link(title_of(name))]


def spec_pages(binary: Path) -> dict[str, str]:
    descriptions = Descriptions("specs")
    pages = {}
    for name, root, introduction in [("suite", "Suite", SUITE), ("harness", HARNESS_ROOT, HARNESS)]:
        writer = SpecWriter(root, json.loads(output_of(binary, "schema", name)), descriptions)
        pages[name] = page(f"{name.capitalize()} keys", introduction, *writer.sections())
    descriptions.require_all_used()
    return pages
