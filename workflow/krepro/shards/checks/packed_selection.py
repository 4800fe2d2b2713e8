"""Widen a selection to all that a packed tree holds of the workspace.

A tree may hold more ops and shards than a check is asked about. That is not a fault, and the repair
that the check suggests must not remove them.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.errors import KreproError, NewerFormatError
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.checks.footprint import Footprint, footprint_of, has_matching_file
from krepro.shards.foreign_files import listed_in_shard
from krepro.shards.output_folder import read_ledger, shards_output
from krepro.shards.outputs import is_stamp
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class PackedSelection:
    """The shards and folders of a workspace that a packed tree contains."""

    # The selected shards with every folder that is in them. Its flags pack the whole tree again.
    selection: Selection
    other_shards: frozenset[str] = frozenset()  # in the tree, but not selected
    # For each shard, the unselected folders whose files are unknown, for lack of a valid lock.
    uncertain: dict[str, list[Folder]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Evidence:
    """The files that show which folders are in one shard. Paths are relative to the shard."""

    listed: set[str]  # files that the ledger or this workspace's receipt lists
    unlisted: dict[str, Path]  # other files, which count only if they have the right bytes
    has_receipt: bool


def widen_to_packed(workspace: Workspace, selection: Selection, root: Path) -> PackedSelection:
    """Return the selection, widened to the shards and folders that are in the loader root."""
    if not selection.flags:
        return PackedSelection(selection)
    default_shards = select(workspace).shards
    served = select(workspace, Filters(arches=selection.asked.arches)).shards | default_shards
    selected = set(select(workspace, replace(selection.asked, arches=tuple(served))).folders)
    output = shards_output(workspace, root)
    is_packed_tree = is_stamp(output.stamp)
    ledger = read_ledger(output) if is_packed_tree else {}

    shards = dict(selection.shards)
    present = set()
    unselected_in_tree: set[Folder] = set()
    uncertain = {}
    for arch, folders in sorted(served.items()):
        shard = root / arch
        evidence = _gather_evidence(workspace, shard, listed_in_shard(ledger, arch))
        is_present = evidence.listed or evidence.has_receipt or (arch in shards and shard.is_dir())
        if not is_present and is_packed_tree:
            is_present = _has_file_of_any(workspace, arch, folders, evidence)
        if not is_present:
            continue
        present.add(arch)
        packed, unknown = _find_unselected(workspace, arch, folders, selected, evidence)
        unselected_in_tree.update(packed, unknown)
        if unknown:
            uncertain[arch] = unknown
        if arch in shards:
            shards[arch] = [folder for folder in folders if folder in selected or folder in packed]

    filters = selection.asked
    other_shards = frozenset(present - shards.keys())
    if filters.arches and other_shards:
        arches = present | shards.keys()
        are_all = arches == default_shards.keys()
        filters = replace(filters, arches=() if are_all else tuple(sorted(arches)))
    if unselected_in_tree:
        filters = _filters_for(workspace, filters.arches, selected | unselected_in_tree)
    with_serving_targets = replace(selection, shards=shards, asked=filters)
    return PackedSelection(with_serving_targets, other_shards, uncertain)


def _gather_evidence(workspace: Workspace, shard: Path, in_ledger: set[str]) -> _Evidence:
    """Sort a shard's files into listed and unlisted ones.

    A file in the ledger counts even if it has been lost since, or a repair would leave its op out.
    """
    receipt = shard / receipts.receipt_file_name(workspace.params.archive)
    if receipt.exists():
        return _Evidence(in_ledger.union(receipts.listed_files(receipt)), {}, has_receipt=True)
    files = receipts.shard_files(shard)
    unlisted = {path: file for path, file in files.items() if path not in in_ledger}
    return _Evidence(in_ledger, unlisted, has_receipt=False)


def _has_file_of_any(
    workspace: Workspace, arch: str, folders: list[Folder], evidence: _Evidence
) -> bool:
    """Return whether an unlisted file has the bytes that one of these folders would put there."""
    if not evidence.unlisted:
        return False
    for folder in folders:
        footprint = _known_footprint(workspace, arch, [folder])
        if footprint and has_matching_file(footprint, evidence.unlisted):
            return True
    return False


def _find_unselected(
    workspace: Workspace,
    arch: str,
    folders: list[Folder],
    selected: set[Folder],
    evidence: _Evidence,
) -> tuple[list[Folder], list[Folder]]:
    """Return the unselected folders that are in a shard, and those for which that is unknown."""
    unselected = [folder for folder in folders if folder not in selected]
    if not unselected:
        return [], []
    # A file that a selected folder has too, such as a shared matcher, says nothing about the others.
    of_selected = _known_footprint(workspace, arch, [f for f in folders if f in selected])
    explained = of_selected.paths if of_selected else set()
    listed = evidence.listed - explained
    unlisted = {path: file for path, file in evidence.unlisted.items() if path not in explained}

    packed, unknown = [], []
    for folder in unselected:
        footprint = _known_footprint(workspace, arch, [folder])
        if footprint is None:
            unknown.append(folder)
        elif footprint.paths & listed or has_matching_file(footprint, unlisted):
            packed.append(folder)
    return packed, unknown


def _known_footprint(workspace: Workspace, arch: str, folders: list[Folder]) -> Footprint | None:
    """Return the footprint of these folders, or None if one of them lacks a valid lock.

    A folder that was never built adds nothing.
    """
    built = [folder for folder in folders if has_records(workspace, folder)]
    try:
        if all(map(workspace.lock, built)):
            return footprint_of(workspace, arch, built)
    except NewerFormatError:
        raise
    except KreproError:
        pass
    return None


def has_records(workspace: Workspace, folder: Folder) -> bool:
    """Return whether the folder has ever been built, as any one of its records shows."""
    return any((workspace.root / path).exists() for path in folder.records)


def _filters_for(workspace: Workspace, arches: tuple[str, ...], folders: set[Folder]) -> Filters:
    """Return filters that select just these folders for these architectures."""
    candidates = select(workspace, Filters(arches=arches)).folders
    without = tuple(folder.path for folder in candidates if folder not in folders)
    return Filters(arches=arches, without=without)
