"""The third stage. Pack one shard for each concrete architecture."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.formats.amdgpu import TARGETS
from krepro.model import shard_layout
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files
from krepro.shards.contents import shards_of
from krepro.shards.outputs import COMPLETE, OWNER, is_complete
from krepro.stages.gate import survey_selected
from krepro.storage.files import list_files, read_if_present, remove, sync_tree, write_atomically
from krepro.storage.mutex import holding_folder
from krepro.workspace.selection import Selection

_UNDER_WAY = OWNER + b"under way\n"


@dataclass
class Packed:
    """How the stage went. The first three lists hold the names of shards."""

    findings: list[Finding]
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)
    entries: int = 0
    compressed: int = 0


def pack(workspace: Workspace, selection: Selection, prefix: Path) -> Packed:
    """Nothing is packed unless the objects are sound and current."""
    result = Packed(survey_selected(workspace, selection), dormant=selection.dormant)
    if not errors_in(result.findings):
        _write(workspace, selection, prefix, result)
    return result


def _write(workspace: Workspace, selection: Selection, prefix: Path, result: Packed) -> None:
    """Afterwards the loader's root holds the selected shards, and no other of krepro's."""
    root = prefix / shard_layout.LOADER_ROOT
    is_ours = foreign_files.is_the_usual_root(workspace, root)
    if not is_ours:
        foreign_files.require_owned(root, shard_layout.STAMP)
    with holding_folder(prefix):
        if not foreign_files.has_stamp(root, shard_layout.STAMP):
            result.quarantined += foreign_files.quarantine_all(workspace, root, list_files(root))
        if not is_complete(read_if_present(root / shard_layout.STAMP)):
            write_atomically(root / shard_layout.STAMP, _UNDER_WAY)
        ledger = foreign_files.ledger_of_shards(workspace, root)
        write = functools.partial(_replace_shard if is_ours else _update_shard, ledger)
        for shard in shards_of(workspace, selection):
            result.entries += shard.entries
            result.compressed += shard.compressed
            if write(workspace, root / shard.arch, shard.files, result):
                result.written.append(shard.arch)
            else:
                result.unchanged.append(shard.arch)
        for name in sorted({*os.listdir(root)} - {shard_layout.STAMP, *selection.shards}):
            if write(workspace, root / name, {}, result):
                result.removed.append(name)
        stamp = COMPLETE if is_ours else COMPLETE + ledger.to_bytes()
        if read_if_present(root / shard_layout.STAMP) != stamp:
            write_atomically(root / shard_layout.STAMP, stamp)
        if is_ours:
            write_atomically(workspace.root / foreign_files.SHARDS_LEDGER, ledger.to_bytes())


def _replace_shard(
    ledger: foreign_files.Ledger,
    workspace: Workspace,
    shard: Path,
    files: dict[str, bytes],
    result: Packed,
) -> bool:
    """In krepro's own folder. No files means no shard. Returns whether it had to change."""
    if shard.is_symlink() or shard.is_file():
        result.quarantined += foreign_files.quarantine_all(workspace, shard.parent, [shard.name])
    others = (
        foreign_files.foreign_files_in(shard, files) if shard.name in TARGETS else list_files(shard)
    )
    result.quarantined += foreign_files.quarantine_all(
        workspace, shard, ledger.unlisted(shard, others)
    )
    ledger.note(shard, {name: sha256(content) for name, content in files.items()})
    return _swap_shard(shard, files)


def _update_shard(
    ledger: foreign_files.Ledger,
    workspace: Workspace,
    shard: Path,
    files: dict[str, bytes],
    result: Packed,
) -> bool:
    """The same in a user's folder, where strays stay."""
    if shard.is_symlink() or shard.is_file():
        foreign_files.require_room(
            shard.parent, [shard.name], [f"{shard.name}/{name}" for name in files]
        )
        return False
    digests = {name: sha256(content) for name, content in files.items()}
    others, quarantined = ledger.make_room(workspace, shard, digests)
    result.quarantined += quarantined
    if others:
        return foreign_files.update_beside(shard, others, files, files.items())
    return _swap_shard(shard, files)


def _swap_shard(shard: Path, files: dict[str, bytes]) -> bool:
    # Outside the root, since the loader would walk into a half-written shard.
    aside = shard.parent.resolve().with_name(".krepro-partial")
    if files:
        return sync_tree(shard, files, aside)
    if not shard.exists():
        return False
    remove(aside)
    remove(shard.rename(aside))
    return True
