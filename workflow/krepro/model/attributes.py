"""Reads the metadata, priority and symbol that an op gives to its imported or adopted objects.

They come either from the rows of `op.yaml` or from the op's authored descriptors.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import sources_of
from krepro.formats.yaml_text import Node
from krepro.model import instances
from krepro.model.authored import Authored, AuthoredKernel, name_in_folder
from krepro.model.lock import BuiltObject
from krepro.model.op_files import ReadFile
from krepro.model.params import target_names

_RESERVED_KEYS = ("file", "symbol", "priority", "targets")  # every other key of a row is metadata


@dataclass(frozen=True)
class Attributes:
    """The metadata, priority and symbol of one object."""

    path: str  # as the row or the descriptor names it
    metadata: Json
    priority: int
    symbol: str | None
    targets: tuple[str, ...]  # the targets whose folders may hold the object
    place: str  # the row's file and line, or the descriptor's path
    arches: frozenset[str] = frozenset()  # the architectures that the object's descriptors serve
    kernel_ids: tuple[str, ...] = ()  # the ids of those descriptors


@dataclass(frozen=True)
class AttributeTable:
    """The attributes of all of an op's objects, indexed by target and file."""

    rows: tuple[Attributes, ...] = ()
    _by_object: Mapping[tuple[str, str], Attributes] = field(default_factory=dict)

    def of(self, target: str, file: str) -> Attributes | None:
        """Return the attributes of a file in a target's folder, or None if nothing names it."""
        return self._by_object.get((target, file))


def from_rows(
    op: Node, targets: tuple[str, ...], read_file: ReadFile, text_fields: Collection[str]
) -> AttributeTable:
    """Read the attributes in an op's `instances`.

    A table's cell in one of the `text_fields` stays text, even if it looks like a number.
    """
    lines = list(instances.read_lines(op, op.get("defaults", {}), read_file))
    blank_metadata = _blank_metadata(op, lines)
    by_object: dict[tuple[str, str], Attributes] = {}
    rows = []
    for line in lines:
        row = _read_row(line, targets, text_fields)
        row = replace(row, metadata=blank_metadata | row.metadata)
        rows.append(row)
        for target in row.targets:
            first = by_object.setdefault((target, row.path), row)
            if first is not row:
                raise line.node.error(f"{row.path} also has the row at {first.place}; keep one")
    return AttributeTable(tuple(rows), by_object)


def _blank_metadata(op: Node, lines: list[instances.Line]) -> Json:
    """Return the value that each metadata field has in a row that leaves it empty."""
    defaults = op["engine"].plain().get("defaults", {}) if "engine" in op.value else {}
    blank = {}
    for line in lines:
        for name in line.keys:
            if name not in _RESERVED_KEYS:
                blank[name] = defaults.get(name)
    return blank


def _read_row(
    line: instances.Line, op_targets: tuple[str, ...], text_fields: Collection[str]
) -> Attributes:
    keys = line.keys
    if "file" not in keys or not isinstance(keys["file"].value, str):
        raise line.node.error("add `file`: the object's path in its target's folder")
    metadata = {}
    for name, node in keys.items():
        if name not in _RESERVED_KEYS:
            metadata[name] = node.cell if node.cell and name in text_fields else node.plain()
    targets = target_names(keys["targets"]) if "targets" in keys else op_targets
    if unknown := set(targets) - set(op_targets):
        raise keys["targets"].error(f"{min(unknown)} is not among the op's targets")
    return Attributes(
        path=keys["file"].value.replace("\\", "/").removeprefix("./"),
        metadata=metadata,
        priority=keys["priority"].value if "priority" in keys else 0,
        symbol=str(keys["symbol"].value) if "symbol" in keys else None,
        targets=targets,
        place=line.node.place,
    )


def from_descriptors(authored: Authored, targets: tuple[str, ...]) -> AttributeTable:
    """Read the attributes in an op's authored descriptors.

    An object that several descriptors name gets the metadata and priority of the first.
    """
    rows = tuple(_read_descriptors(authored, targets))
    by_object = {}
    for row in rows:
        for target in row.targets:
            by_object[target, name_in_folder(target, row.path)] = row
    # If two objects would have the same name in a folder, each is stored under its whole path.
    for row in rows:
        for target in row.targets:
            by_object[target, row.path] = row
    return AttributeTable(rows, by_object)


def _read_descriptors(authored: Authored, targets: Iterable[str]) -> Iterator[Attributes]:
    """Yield the attributes of each object that a descriptor names."""
    kernels_by_path: dict[str, list[AuthoredKernel]] = {}
    symbols: dict[str, str] = {}
    for kernel in authored.kernels:
        for path, source in zip(kernel.objects, sources_of(kernel.ukd), strict=True):
            kernels_by_path.setdefault(path, []).append(kernel)
            symbols.setdefault(path, source["symbol"])

    members = {target: members_of([target]) for target in targets}
    for path, kernels in kernels_by_path.items():
        first = kernels[0].ukd
        arches: set[str] = set()
        for kernel in kernels:
            arches |= members_of(kernel.arches)
        yield Attributes(
            path=path,
            metadata=first.body.get("metadata", {}),
            priority=first.body.get("priority", 0),
            symbol=symbols[path],
            targets=tuple(target for target in members if arches <= members[target]),
            place=f"{authored.folder}/{first.path}",
            arches=frozenset(arches),
            kernel_ids=tuple(dict.fromkeys(kernel.ukd.link.id for kernel in kernels)),
        )


def with_attributes(built: BuiltObject, attributes: Attributes | None) -> BuiltObject:
    """Return a prebuilt object's lock entry with its metadata, priority and symbol applied.

    An object with no metadata gets its path as its only field.
    """
    metadata = attributes.metadata if attributes else {}
    symbol = attributes.symbol if attributes else None
    return replace(
        built,
        priority=attributes.priority if attributes else 0,
        row={"file": built.file, **metadata},
        spec=metadata or {"file": built.file},
        kernels=tuple(sorted(built.kernels, key=lambda kernel: kernel.symbol != symbol)),
    )
