"""events.md and descriptors.md: Rust structs, told as the JSON or YAML that they are stored as."""

import re
from collections.abc import Iterator

from layout import alternatives, link, page, table, title_of
from rust_items import Alias, Field, Item, Struct, Words, items_in
from sources import REPOSITORY, Descriptions, GenerationError

FORMAT = REPOSITORY / "runner/evidence/src/format"
DESCRIPTOR = REPOSITORY / "runner/runtimes/src/catalog/descriptor.rs"

EVENTS = """\
The `data` of each kind of event in `events.jsonl`. [Evidence](../evidence.md#lines) describes the
line around it, and how a large field is replaced by a [blob reference](#blob-ref). A run's options
are its [manifest](#run-manifest). A workspace's manifest is an array of [entries](#file-entry).

An optional field is left out when it is empty, false, zero or unknown. A later release may add
kinds and fields, so a reader should ignore those that it does not know."""
DESCRIPTORS = """\
The fields of a runtime's descriptor, which a suite writes under `config.row`.
[Adding a runtime](../adding-a-runtime.md#a-descriptor) explains when you need one. In these tables,
"it" is the runtime. `like: NAME` starts from another descriptor. The fields of `launch` are
[templates](variables.md#launch-templates)."""

# Types that the files above do not define as a struct or as words.
SCALARS = {
    "String": "string",
    "PathBuf": "string",
    "IpAddr": "string",
    "bool": "boolean",
    "f64": "number",
    "Value": "any",
    "Digest": "SHA-256 in hex",
    "PartDigest": "128 bits in hex",
    "HostRule": "[host](../network.md#allowed-hosts)",
    "Wire": "[wire format](../models.md)",
    "Control": "string",
    "(String, String)": "array of two strings",
}


class RecordWriter:
    """Writes a table of fields for a struct, and remembers the types that it links to."""

    def __init__(self, items: dict[str, Item], descriptions: Descriptions, is_input: bool) -> None:
        self.items = items
        self.descriptions = descriptions
        # What a user writes has no nulls: an `Option` is a field that may be left out.
        self.is_input = is_input
        self.reached: list[str] = []

    def body(self, name: str) -> str:
        item = self.items[name]
        if isinstance(item, Words):
            meanings = item.meanings.items()
            rows = ([f"`{w}`", self.descriptions.of(name, w, doc)] for w, doc in meanings)
            return f"{item.doc}\n\n{table(['Word', 'Meaning'], rows)}".strip()
        assert isinstance(item, Struct)
        return f"{item.doc}\n\n{table(['Field', 'Type', 'Meaning'], self.rows(name))}".strip()

    def linked_sections(self, level: str) -> Iterator[str]:
        # Writing a table adds the types that it links to, so the list grows as it is walked.
        for name in self.reached:
            yield f"{level} {title_of(name)}\n\n{self.body(name)}"

    def rows(self, name: str) -> Iterator[list[str]]:
        struct = self.items[name]
        assert isinstance(struct, Struct)
        for field in struct.fields:
            if field.is_flattened:
                yield from self.rows(field.rust_type)
            else:
                meaning = self.descriptions.of(name, field.name, field.doc)
                yield [f"`{field.name}`", self.type_of(field), meaning.replace("`None`", "Null")]

    def type_of(self, field: Field) -> str:
        text = self.json_type(field.rust_type)
        if field.may_be_absent:
            return text.removesuffix(" or null") + "; optional"
        return text.removesuffix(" or null") if self.is_input else text

    def json_type(self, rust_type: str) -> str:
        rust_type = re.sub(r"\w+::", "", rust_type)
        outer, _, rest = rust_type.partition("<")
        inner = rest.removesuffix(">")
        match outer:
            case "Box":
                return self.json_type(inner)
            case "Option":
                return f"{self.json_type(inner)} or null"
            case "Vec" | "BTreeSet":
                return f"array of {self.json_type(inner)}"
            case "BTreeMap" | "Map":
                return f"object of {self.json_type(inner.partition(', ')[2])}"
        if re.fullmatch(r"[iu](\d+|size)", rust_type):
            return "integer"
        return SCALARS.get(rust_type) or self.named(rust_type)

    def named(self, name: str) -> str:
        match self.items.get(name):
            case None:
                raise GenerationError(f"the type {name} has no JSON form; add it to SCALARS")
            case Alias(rust_type):
                return self.json_type(rust_type)
            case Words(_, meanings) if not any(meanings.values()):
                return alternatives(f"`{word}`" for word in meanings)
        if name not in self.reached:
            self.reached.append(name)
        return link(title_of(name))


def event_page() -> str:
    descriptions = Descriptions("events")
    writer = RecordWriter(items_in(FORMAT.rglob("*.rs")), descriptions, is_input=False)
    writer.reached += ["RunManifest", "BlobRef", "FileEntry"]
    source = (FORMAT / "kinds.rs").read_text(encoding="utf-8")
    kinds = []
    for data, kind in re.findall(r'^ +\w+\((\w+)\) = "([\w.]+)",$', source, re.MULTILINE):
        # Several kinds share one struct, whose doc comment cannot tell them apart.
        kinds += [f"### `{kind}`", descriptions.of("kinds", kind, ""), writer.body(data)]
    objects = list(writer.linked_sections("###"))
    descriptions.require_all_used()
    return page("Events", EVENTS, "## Kinds", *kinds, "## Objects and words", *objects)


def descriptor_page() -> str:
    descriptions = Descriptions("descriptors")
    items = items_in([DESCRIPTOR, FORMAT / "vocabulary.rs"])
    writer = RecordWriter(items, descriptions, is_input=True)
    writer.reached.append("Descriptor")
    sections = list(writer.linked_sections("##"))
    descriptions.require_all_used()
    return page("Descriptor fields", DESCRIPTORS, *sections)
