"""Parses the keys of an `op.yaml`, and checks the rules that its JSON Schema cannot express.

In each function, `document` is the whole file, which has already passed the schema.
"""

import functools
from dataclasses import dataclass, replace

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.formats.paths import stays_inside
from krepro.formats.text import decode
from krepro.formats.yaml_text import Node
from krepro.model import attributes, instances
from krepro.model.attributes import AttributeTable
from krepro.model.authored import Authored
from krepro.model.instances import Instance
from krepro.model.op_files import FileSource, OpFiles
from krepro.model.params import target_names
from krepro.model.shipping import Derived, Form
from krepro.model.toolchain import ToolchainSettings
from krepro.producers import PRODUCERS
from krepro.producers.declaration import Producer

_CREDIT_KEYS = ("origin", "license")
# These keys affect only the manifest and the check of each object, and never an object's bytes.
_CONTRACT_KEYS = ("kernels", "spills", "grid_rule")
_SOURCE_ONLY_KEYS = ("name", "pinned", "skip_refused", "kept", *_CONTRACT_KEYS)
_RESERVED_VARIABLES = ("ARCH", "FLYDSL_GPU_ARCH", "ROCM_PATH", "COMPILE_ONLY")


@dataclass(frozen=True)
class Pin:
    """A stored object to keep, because its compile does not always give the same bytes."""

    sha256: str
    reason: str
    place: str  # the file and line of the pin


def has_authored_descriptors(document: Node) -> bool:
    """Return whether the op sets `descriptors.authored`."""
    return "authored" in document.get("descriptors", {})


def read_producer(document: Node) -> Producer:
    """Return the op's producer, after checking that the op has its keys and no other producer's."""
    producer = PRODUCERS[document["producer"].value]
    for key in producer.required_keys:
        if key not in document.value:
            raise document.error(f"add the key {key!r}, which a {producer.name} op needs")

    forbidden: set[str] = set()
    for other in PRODUCERS.values():
        forbidden |= other.keys.keys() - producer.keys.keys()
    if not producer.has_source:
        forbidden.update(_SOURCE_ONLY_KEYS)
    elif not has_authored_descriptors(document):
        forbidden.update(("built_with", "kept"))
    if present := forbidden & document.value.keys():
        key = min(present)
        raise document[key].error(f"{key} has no meaning for a {producer.name} op; remove it")
    return producer


def read_targets(document: Node) -> tuple[str, ...]:
    """Return the op's targets, after checking that no two of them serve the same architecture."""
    node = document["targets"]
    names = target_names(node)
    if not names:
        raise node.error("targets is empty; name at least one, such as gfx942")
    if has_authored_descriptors(document):
        # Targets may overlap here, because the descriptors say which object serves which GPU.
        return tuple(dict.fromkeys(names))
    served_by: dict[str, str] = {}
    for name in names:
        for arch in TARGETS[name].members:
            if arch in served_by:
                raise node.error(
                    f"targets: {served_by[arch]} and {name} overlap on {arch}; keep one"
                )
            served_by[arch] = name
    return names


def read_instances(
    document: Node, op_path: str, targets: tuple[str, ...], files: OpFiles, source: FileSource
) -> tuple[Instance, ...]:
    """Expand the rows of an op that has a source."""

    @functools.cache
    def read_spec_defaults() -> Json:
        # Few ops need this, so the others do not pay for the import.
        from krepro.model.spec_defaults import SpecDefaults

        folders = [op_path, *_import_folders(document, op_path)]
        reader = SpecDefaults(source.read, folders)
        return reader.for_builder(document["source"].value, document.get("builder", ""))

    return instances.expand(document, targets, files.read_text, read_spec_defaults)


def may_have_source_elsewhere(
    document: Node, op_path: str, toolchain: ToolchainSettings, source: FileSource
) -> bool:
    """Return whether the op's source is under `import_path`, or may be in a toolchain library."""
    producer = PRODUCERS[document["producer"].value]
    for library in producer.libraries:
        if library.holds_sources and library.key in toolchain.libraries:
            return True
    folders = _import_folders(document, op_path)
    return any(source.read(f"{folder}/{document['source'].value}") for folder in folders)


def _import_folders(document: Node, op_path: str) -> list[str]:
    return [f"{op_path}/{node.value}" for node in document.get("import_path", ())]


def read_reference(document: Node) -> str | None:
    """Return the path of the op's reference, or None if the key is absent or false."""
    reference: str | bool = document.get("reference", False)
    if reference is True:
        raise document["reference"].error("reference must name a file, or be false")
    return reference or None


def read_notice(document: Node, files: OpFiles) -> str | None:
    """Return the text of the `NOTICE` that ships with the op, or None if it ships none."""
    if has_authored_descriptors(document) and "notice" not in document.value:
        return None  # An adopted op ships the same files as it did before, unless it asks for more.
    lines = []
    for key in _CREDIT_KEYS:
        if key in document.value:
            lines.append(f"{key.capitalize()}: {document[key].value}")
    if "notice" in document.value:
        path, content = files.read_text(document["notice"])
        lines += ["", decode(content, path).strip()]
    if not lines:
        return None
    return "\n".join(lines).lstrip() + "\n"


def read_attributes(
    document: Node, producer: Producer, targets: tuple[str, ...], form: Form, files: OpFiles
) -> AttributeTable:
    """Return the attributes of adopted or imported objects, or an empty table for any other op."""
    row_keys = {"instances", "defaults"} & document.value.keys()
    if isinstance(form, Authored):
        if row_keys and not producer.has_source:
            key = min(row_keys)
            raise document[key].error(
                f"{key} has no meaning beside descriptors.authored; remove it"
            )
        return _read_authored_attributes(document, targets, form)
    if producer.has_source or not row_keys:
        return AttributeTable()
    if "instances" not in row_keys:
        raise document["defaults"].error("defaults has no meaning without instances; remove it")
    rules = form.fields if isinstance(form, Derived) else {}
    text_fields = [rule.source or name for name, rule in rules.items() if rule.type == "string"]
    return attributes.from_rows(document, targets, files.read_text, text_fields)


def _read_authored_attributes(
    document: Node, targets: tuple[str, ...], authored: Authored
) -> AttributeTable:
    """Return the descriptors' attributes, after checking that objects and targets pair up."""
    table = attributes.from_descriptors(authored, targets)
    unused_targets = set(targets)
    for row in table.rows:
        if not row.targets:
            raise FormatError(
                f"{row.place}: no target of the op serves every architecture that {row.path} is "
                f"listed for ({', '.join(sorted(row.arches))}); correct the descriptor's `arch`"
            )
        unused_targets -= set(row.targets)
    if unused_targets:
        raise document["targets"].error(
            f"no pack in {authored.folder} has a kernel for {min(unused_targets)}; "
            "restore the pack from git, or remove the target"
        )
    return table


def apply_authored_priorities(
    expanded: tuple[Instance, ...], table: AttributeTable
) -> tuple[Instance, ...]:
    """Return one instance for each row and target, with the priority that its descriptor sets."""
    result = []
    for instance in expanded:
        for target in instance.targets:
            authored = table.of(target, instance.file)
            priority = authored.priority if authored else 0
            result.append(replace(instance, targets=(target,), priority=priority))
    return tuple(result)


def read_kept(document: Node, targets: tuple[str, ...]) -> dict[str, str] | None:
    """Return the digests under `kept`, or None if the key is absent."""
    if "kept" not in document.value:
        return None
    prefixes = tuple(f"{target}/" for target in targets)
    kept = {}
    for path, node in document["kept"].value.items():
        if not (stays_inside(path) and path.startswith(prefixes)):
            raise node.error(f"kept: {path} lies in none of the op's targets; remove it")
        kept[path] = node.value
    return kept


def read_pins(document: Node, expanded: tuple[Instance, ...]) -> dict[tuple[str, str], Pin]:
    """Return the pins under `pinned`, by target and object name."""
    pins = {}
    for node in document.get("pinned", ()):
        values = node.plain()
        name = values["name"]
        target = values["target"].lower()
        is_built = any(row.name == name and target in row.targets for row in expanded)
        if not is_built or (target, name) in pins:
            raise node.error(
                f"pinned: {name!r} is pinned twice, or is not built for {target}; remove it"
            )
        pins[target, name] = Pin(values["sha256"].lower(), values["reason"], node.place)
    return pins


def read_settings(document: Node, producer: Producer) -> Json:
    """Return the keys that are part of the op's recipe, leaving out empty ones.

    For an op with no source, those are `origin`, `license` and `built_with`, since nothing else
    says where its objects come from.
    """
    keys = producer.keys if producer.has_source else _CREDIT_KEYS
    settings = {}
    for key in (*keys, "built_with"):
        value = document[key].plain() if key in document.value else None
        if value not in (None, "", [], {}):
            settings[key] = value
    if "environment" in settings:
        settings["environment"] = _read_environment(document["environment"])
    return settings


def _read_environment(environment: Node) -> dict[str, str]:
    """Return each variable's value as text. True and false become 1 and 0."""
    variables = {}
    for name, node in environment.value.items():
        if name in _RESERVED_VARIABLES or not name.isidentifier():
            raise node.error(f"an op cannot set {name}; remove it")
        value = int(node.value) if isinstance(node.value, bool) else node.value
        variables[name] = str(value)
    return variables


def contract_digest(values: Json) -> str:
    """Return a digest of the `kernels`, `spills` and `grid_rule` among an op's plain values."""
    declared = {key: values[key] for key in _CONTRACT_KEYS if key in values}
    # The order of arguments matters, and digests sort a mapping's keys.
    order = [list(kernel.get("arguments", ())) for kernel in values.get("kernels", ())]
    return digest_of([declared, order])
