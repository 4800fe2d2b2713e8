"""What an op says of objects that it did not name itself: imported ones, or those of descriptors.

Either its rows or its authored descriptors say it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import sources_of
from krepro.formats.yaml_text import Node
from krepro.model import instances
from krepro.model.authored import Authored, AuthoredKernel, file_in
from krepro.model.lock import BuiltObject
from krepro.model.params import target_names

_NO_METADATA = ("file", "symbol", "priority", "targets")


@dataclass(frozen=True)
class Attributes:
    """One object's metadata, priority and symbol."""

    path: str  # as the row or the descriptor names it
    metadata: Json
    priority: int
    symbol: str | None
    targets: tuple[str, ...]  # those that may hold it
    place: str
    arches: frozenset[str] = frozenset()  # that its descriptors serve
    kernel_ids: tuple[str, ...] = ()  # of those


@dataclass(frozen=True)
class AttributeTable:
    """Attributes by target and file."""

    rows: tuple[Attributes, ...] = ()
    _by_object: Mapping[tuple[str, str], Attributes] = field(default_factory=dict)

    def of(self, target: str, file: str) -> Attributes | None:
        return self._by_object.get((target, file))


def from_rows(
    op: Node,
    targets: tuple[str, ...],
    read_file: Callable[[Node], tuple[str, bytes]],
    text_fields: Collection[str],
) -> AttributeTable:
    by_object: dict[tuple[str, str], Attributes] = {}
    rows = []
    lines = list(instances.lines(op, op.get("defaults", {}), read_file))
    defaults = op["engine"].plain().get("defaults", {}) if "engine" in op.value else {}
    names = (name for line in lines for name in line.keys if name not in _NO_METADATA)
    blank = {name: defaults.get(name) for name in names}  # what an empty cell leaves
    for line in lines:
        row = _of_a_row(line, targets, text_fields)
        row = replace(row, metadata=blank | row.metadata)
        rows.append(row)
        for target in row.targets:
            first = by_object.setdefault((target, row.path), row)
            if first is not row:
                raise line.node.error(f"{row.path} also has the row at {first.place}; keep one")
    return AttributeTable(tuple(rows), by_object)


def _of_a_row(
    line: instances.Line, op_targets: tuple[str, ...], text_fields: Collection[str]
) -> Attributes:
    keys = line.keys
    if not isinstance(keys.get("file", line.node).value, str):
        raise line.node.error("add `file`: the object's path in its target's folder")
    metadata = {}
    for name, node in keys.items():
        if name not in _NO_METADATA:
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
    """An object that several descriptors name has the metadata and priority of the first."""
    rows = tuple(_of_descriptors(authored, targets))
    by_object = {}
    for row in rows:
        for target in row.targets:
            by_object[target, file_in(target, row.path)] = row
    # Where two objects would have one name in a folder, each is kept under its whole path.
    for row in rows:
        for target in row.targets:
            by_object[target, row.path] = row
    return AttributeTable(rows, by_object)


def _of_descriptors(authored: Authored, targets: Iterable[str]) -> Iterator[Attributes]:
    users: dict[str, list[tuple[AuthoredKernel, str]]] = {}
    for kernel in authored.kernels:
        for path, source in zip(kernel.objects, sources_of(kernel.ukd), strict=True):
            users.setdefault(path, []).append((kernel, source["symbol"]))
    members = {target: members_of([target]) for target in targets}
    for path, its_users in users.items():
        first, symbol = its_users[0]
        arches = members_of(name for kernel, _ in its_users for name in kernel.arches)
        yield Attributes(
            path=path,
            metadata=first.ukd.body.get("metadata", {}),
            priority=first.ukd.body.get("priority", 0),
            symbol=symbol,
            targets=tuple(target for target in members if arches <= members[target]),
            place=f"{authored.folder}/{first.ukd.path}",
            arches=frozenset(arches),
            kernel_ids=tuple(dict.fromkeys(kernel.ukd.link.id for kernel, _ in its_users)),
        )


def with_attributes(built: BuiltObject, attributes: Attributes | None) -> BuiltObject:
    """A prebuilt object's entry in its lock. With no metadata, its path stands in."""
    metadata = attributes.metadata if attributes else {}
    symbol = attributes.symbol if attributes else None
    return replace(
        built,
        priority=attributes.priority if attributes else 0,
        row={"file": built.file, **metadata},
        spec=metadata or {"file": built.file},
        kernels=tuple(sorted(built.kernels, key=lambda kernel: kernel.symbol != symbol)),
    )
