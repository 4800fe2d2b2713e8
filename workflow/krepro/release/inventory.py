"""List the objects of a shard with all that its SBOM says about them."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from krepro.common.digests import canonical
from krepro.common.inputs import Inputs, files_of
from krepro.descriptors.base import Stored
from krepro.model.authored import Authored
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.producers import recorded_producer
from krepro.release.results import Results
from krepro.release.shard_places import ShardPlaces

UNKNOWN = "NOASSERTION"  # SPDX's word for it, which `krepro import` writes too


class Origin(enum.StrEnum):
    """How an object came into the workspace."""

    COMPILED = "compiled"
    PINNED = "pinned"  # It was compiled, but its compile does not always give these bytes.
    IMPORTED = "imported"
    ADOPTED = "adopted"


@dataclass
class Item:
    """One object of a shard."""

    path: str  # of its file in the workspace
    sha256: str
    target: str
    origin: Origin
    supplier: str | None  # `origin` in op.yaml
    license: str
    sources: Mapping[str, str]  # the digest of each file that its compile read, by path
    compilers: tuple[str, ...]
    results: Results
    entries: list[str] = field(default_factory=list)  # each as `PLACE#KEY`


def license_of(workspace: Workspace, op: Op) -> str:
    """Return the licence of an op's objects. A third party's op never gets the workspace's."""
    return op.license or (workspace.params.license if op.is_own else None) or UNKNOWN


def origin_of(op: Op, lock: Lock, stored: Stored) -> Origin:
    """Return how a recorded object came into the workspace."""
    if lock.has_source_of(stored.built):
        is_pinned = op.is_pinned(stored.folder.target, stored.built)
        return Origin.PINNED if is_pinned else Origin.COMPILED
    return Origin.ADOPTED if isinstance(op.form, Authored) else Origin.IMPORTED


def list_items(
    workspace: Workspace, places: ShardPlaces, results: Mapping[str, Results]
) -> list[Item]:
    """Return the objects of a shard, sorted by path. `results` has their checks, by path."""
    items: dict[str, Item] = {}
    # Most objects of a folder have the same sources and the same compiler.
    sources: dict[Inputs, dict[str, str]] = {}
    compilers: dict[tuple[Folder, bool], tuple[str, ...]] = {}
    for entry in places.entries:
        folder, built = entry.stored.folder, entry.stored.built
        path = f"{folder.path}/{built.file}"
        if path not in items:
            op, lock = workspace.ops[folder.op_path], workspace.lock(folder)
            assert lock is not None
            has_source = lock.has_source_of(built)
            if built.inputs not in sources:
                sources[built.inputs] = files_of(built.inputs)
            if (folder, has_source) not in compilers:
                compilers[folder, has_source] = _compilers(lock, has_source=has_source)
            items[path] = Item(
                path=path,
                sha256=built.sha256,
                target=folder.target,
                origin=origin_of(op, lock, entry.stored),
                supplier=op.origin,
                license=license_of(workspace, op),
                sources=sources[built.inputs] if has_source else {},
                compilers=compilers[folder, has_source],
                results=results[path],
            )
        items[path].entries.append(f"{places.place(entry.archive.path)}#{entry.key}")
    return [items[path] for path in sorted(items)]


def _compilers(lock: Lock, *, has_source: bool) -> tuple[str, ...]:
    """Return the tools that made a folder's objects, each as a name and a version or a digest."""
    toolchain = lock.recipe.toolchain
    if has_source and toolchain:
        unused = recorded_producer(lock.recipe.producer).unused_packages
        tools = {
            name: version for name, version in toolchain.packages.items() if name not in unused
        }
        tools |= toolchain.parts
    else:
        tools = lock.recipe.settings.get("built_with", {}).get(lock.target, {})
    lines = [
        f"{name} {value if isinstance(value, str) else canonical(value)}"
        for name, value in sorted(tools.items())
    ]
    return tuple(lines) or (UNKNOWN,)
