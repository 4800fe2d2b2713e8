"""The third stage. Pack one shard for each concrete architecture."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations import layout
from krepro.operations.selection import Selection
from krepro.operations.shards import strays
from krepro.operations.shards.contents import shards_of
from krepro.operations.shards.outputs import COMPLETE, OWNER, is_complete
from krepro.operations.stages.gate import survey_selected
from krepro.storage.files import list_files, read_if_present, remove, sync_tree, write_atomically
from krepro.storage.mutex import holding_folder

_UNDER_WAY = OWNER + b"under way\n"


@dataclass
class Packed:
    """How the stage went. The first three lists hold the names of shards."""

    findings: list[Finding]
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)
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
    root = prefix / layout.LOADER_ROOT
    is_ours = strays.is_the_usual_root(workspace, root)
    if not is_ours:
        strays.require_owned(root, layout.STAMP)
    with holding_folder(prefix):
        if not strays.has_stamp(root, layout.STAMP):
            result.displaced += strays.displace_all(workspace, root, list_files(root))
        if not is_complete(read_if_present(root / layout.STAMP)):
            write_atomically(root / layout.STAMP, _UNDER_WAY)
        ledger = strays.ledger_of_shards(workspace, root)
        write = functools.partial(_replace_shard if is_ours else _update_shard, ledger)
        for shard in shards_of(workspace, selection):
            result.entries += shard.entries
            result.compressed += shard.compressed
            if write(workspace, root / shard.arch, shard.files, result):
                result.written.append(shard.arch)
            else:
                result.unchanged.append(shard.arch)
        for name in sorted({*os.listdir(root)} - {layout.STAMP, *selection.shards}):
            if write(workspace, root / name, {}, result):
                result.removed.append(name)
        stamp = COMPLETE if is_ours else COMPLETE + ledger.to_bytes()
        if read_if_present(root / layout.STAMP) != stamp:
            write_atomically(root / layout.STAMP, stamp)
        if is_ours:
            write_atomically(workspace.root / strays.SHARDS_LEDGER, ledger.to_bytes())


def _replace_shard(
    ledger: strays.Ledger,
    workspace: Workspace,
    shard: Path,
    files: dict[str, bytes],
    result: Packed,
) -> bool:
    """In krepro's own folder. No files means no shard. Returns whether it had to change."""
    if shard.is_symlink() or shard.is_file():
        result.displaced += strays.displace_all(workspace, shard.parent, [shard.name])
    others = strays.strays_in(shard, files) if shard.name in TARGETS else list_files(shard)
    result.displaced += strays.displace_all(workspace, shard, ledger.unlisted(shard, others))
    ledger.note(shard, {name: sha256(content) for name, content in files.items()})
    return _swap_shard(shard, files)


def _update_shard(
    ledger: strays.Ledger,
    workspace: Workspace,
    shard: Path,
    files: dict[str, bytes],
    result: Packed,
) -> bool:
    """The same in a user's folder, where strays stay."""
    if shard.is_symlink() or shard.is_file():
        strays.require_room(shard.parent, [shard.name], [f"{shard.name}/{name}" for name in files])
        return False
    digests = {name: sha256(content) for name, content in files.items()}
    others, displaced = ledger.make_room(workspace, shard, digests)
    result.displaced += displaced
    if others:
        return strays.update_beside(shard, others, files, files.items())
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
