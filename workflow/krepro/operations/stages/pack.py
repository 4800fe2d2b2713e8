"""Pack one shard for each concrete architecture."""

import functools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.formats import kpack
from krepro.formats.amdgpu import TARGETS
from krepro.formats.kpack import Blob
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.shards import layout, strays
from krepro.operations.shards.contents import contents_of
from krepro.operations.shards.describe import describe
from krepro.operations.shards.outputs import OWNER, verified_bytes
from krepro.storage.files import list_files, read_if_present, remove, sync_tree, write_atomically
from krepro.storage.mutex import locked_folder

_COMPLETE = OWNER + b"complete\n"
_UNDER_WAY = OWNER + b"under way\n"


@dataclass
class Packed:
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)
    entries: int = 0
    compressed: int = 0


def pack(workspace: Workspace, selection: Selection, prefix: Path) -> Packed:
    """Afterwards the loader's root holds the selected shards, and no other of krepro's."""
    root = prefix / layout.LOADER_ROOT
    is_ours = strays.is_under_build(workspace, root, f"{layout.INSTALL}/{layout.LOADER_ROOT}")
    result = Packed(dormant=selection.dormant)
    if not is_ours:
        strays.require_owned(root, layout.STAMP)
    with locked_folder(prefix):
        if not strays.has_stamp(root, layout.STAMP):
            result.displaced += strays.displace_all(workspace, root, list_files(root))
        if not is_complete(read_if_present(root / layout.STAMP)):
            write_atomically(root / layout.STAMP, _UNDER_WAY)
        ledger = strays.Ledger(root, layout.STAMP)
        write = _replace_shard if is_ours else functools.partial(_update_shard, ledger)
        for arch, files in shard_files(workspace, selection, result):
            has_changed = write(workspace, root / arch, files, result)
            (result.written if has_changed else result.unchanged).append(arch)
        for name in sorted({*os.listdir(root)} - {layout.STAMP, *selection.shards}):
            if write(workspace, root / name, {}, result):
                result.removed.append(name)
        stamp = _COMPLETE + ledger.to_bytes()
        if read_if_present(root / layout.STAMP) != stamp:
            write_atomically(root / layout.STAMP, stamp)
    return result


def is_complete(stamp: bytes | None) -> bool:
    return stamp is not None and stamp.startswith(_COMPLETE)


def _replace_shard(
    workspace: Workspace, shard: Path, files: dict[str, bytes], tally: Packed
) -> bool:
    """In krepro's own folder. No files means no shard. Returns whether it had to change."""
    if shard.is_symlink() or shard.is_file():
        tally.displaced += strays.displace_all(workspace, shard.parent, [shard.name])
    others = strays.strays_in(shard, files) if shard.name in TARGETS else list_files(shard)
    tally.displaced += strays.displace_all(workspace, shard, others)
    return _swap_shard(shard, files)


def _update_shard(
    ledger: strays.Ledger, workspace: Workspace, shard: Path, files: dict[str, bytes], tally: Packed
) -> bool:
    """The same in a user's folder, where strays stay."""
    if shard.is_symlink() or shard.is_file():
        strays.require_room(shard.parent, [shard.name], [f"{shard.name}/{name}" for name in files])
        return False
    digests = {name: sha256(content) for name, content in files.items()}
    others, displaced = ledger.make_room(workspace, shard, digests)
    tally.displaced += displaced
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


def shard_files(
    workspace: Workspace, selection: Selection, tally: Packed
) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each shard's files. An object is compressed once, and kept only while a shard needs it."""
    pinned = workspace.params.zstd
    if pinned not in (None, kpack.ZSTD_VERSION):
        raise KreproError(
            f"params.yaml: pack.zstd pins libzstd {pinned}, but this Python's `zstandard` has "
            f"{kpack.ZSTD_VERSION}, which may give other bytes; install the pinned one or move the pin"
        )
    descriptions = describe(workspace, selection.folders)
    uses = Counter(
        built.sha256
        for folders in selection.shards.values()
        for folder in folders
        for built in descriptions[folder.op_path].objects(folder.target)
    )
    compress = kpack.Compressor()
    blobs: dict[str, Blob] = {}
    for arch, folders in selection.shards.items():
        contents = contents_of(arch, folders, descriptions)
        entries = []
        for folder, entry in contents.entries:
            digest = entry.built.sha256
            if digest not in blobs:
                blobs[digest] = compress(verified_bytes(workspace, folder, entry.built))
                tally.compressed += 1
            uses[digest] -= 1
            entries.append((entry.toc_key, blobs[digest] if uses[digest] else blobs.pop(digest)))
        tally.entries += len(entries)
        yield (
            arch,
            contents.files | {layout.archive_path(arch): kpack.write(layout.GROUP, arch, entries)},
        )
