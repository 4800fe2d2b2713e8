"""A tree may hold more than a check is asked about. That is no fault, and no repair may remove it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.errors import KreproError, NewerFormatError
from krepro.model import shard_layout
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.shards.contents import telling_paths
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class AsPacked:
    """What a tree holds of a workspace."""

    selection: Selection  # the selected shards with all that is in them, and flags that keep it
    other_shards: frozenset[str] = frozenset()
    # By shard: unselected folders whose locks cannot say which files are theirs.
    uncertain: dict[str, list[Folder]] = field(default_factory=dict)


def as_packed(workspace: Workspace, selection: Selection, root: Path) -> AsPacked:
    """`root` is the loader's."""
    if not selection.flags:
        return AsPacked(selection)
    usual = select(workspace).shards
    served = select(workspace, Filters(arches=selection.asked.arches)).shards | usual
    ledger = foreign_files.ledger_of_shards(workspace, root)
    # What was packed counts even if it has been lost since, or a repair would leave it out.
    written = {arch: ledger.listed(root / arch) for arch in served}
    if ledger.is_empty or not foreign_files.has_stamp(root, shard_layout.STAMP):
        written = {}
    present = {arch for arch in served if _is_ours(workspace, selection, root / arch, written)}
    selected = set(select(workspace, replace(selection.asked, arches=tuple(served))).folders)

    shards = dict(selection.shards)
    uncertain: dict[str, list[Folder]] = {}
    packed = set()
    for arch in sorted(present):
        ours = [folder for folder in served[arch] if folder in selected]
        others = [folder for folder in served[arch] if folder not in selected]
        own = receipts.own_files(root / arch, workspace.params.archive).keys()
        files = own | written.get(arch, set())
        unexplained = files - (_paths(workspace, arch, ours) or set()) if others else set()
        for folder in others:
            if (paths := _paths(workspace, arch, [folder])) is None:
                uncertain.setdefault(arch, []).append(folder)
            elif paths & unexplained:
                packed.add(folder)
                ours.append(folder)
        if arch in shards:
            shards[arch] = [folder for folder in served[arch] if folder in ours]

    asked = selection.asked
    other_shards = frozenset(present - shards.keys())
    if asked.arches and other_shards:
        arches = present | shards.keys()
        asked = replace(asked, arches=() if arches == usual.keys() else tuple(sorted(arches)))
    if staying := packed.union(*uncertain.values()):
        every = select(workspace, Filters(arches=asked.arches)).folders
        absent = (folder.path for folder in every if folder not in selected | staying)
        asked = Filters(arches=asked.arches, without=tuple(absent))
    return AsPacked(replace(selection, shards=shards, asked=asked), other_shards, uncertain)


def _is_ours(
    workspace: Workspace, selection: Selection, shard: Path, written: dict[str, set[str]]
) -> bool:
    """The first release noted nothing of what it wrote, so its stamp has to do."""
    if (
        written.get(shard.name)
        or (shard / receipts.receipt_file_name(workspace.params.archive)).exists()
    ):
        return True
    is_stamped = not written and (shard.parent / shard_layout.STAMP).exists()
    return shard.is_dir() and (shard.name in selection.shards or is_stamped)


def _paths(workspace: Workspace, arch: str, folders: list[Folder]) -> set[str] | None:
    """None if they are not known. A folder that was never built has none."""
    built = [
        folder
        for folder in folders
        if any((workspace.root / path).exists() for path in folder.records)
    ]
    try:
        if all(map(workspace.lock, built)):
            return telling_paths(workspace, arch, built)
    except NewerFormatError:
        raise
    except KreproError:
        pass
    return None
