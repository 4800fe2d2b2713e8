"""Pack one shard for each concrete architecture."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import kpack
from krepro.formats.kpack import Blob
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.shards import layout
from krepro.operations.shards.contents import contents_of
from krepro.operations.shards.describe import describe
from krepro.operations.shards.outputs import OWNER, require_owned, verified_bytes
from krepro.storage.files import read_if_present, remove, sync_tree, write_atomically
from krepro.storage.locks import locked_folder

COMPLETE = OWNER + b"complete\n"
_UNDER_WAY = OWNER + b"under way\n"


@dataclass
class Packed:
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    entries: int = 0
    compressed: int = 0


def pack(workspace: Workspace, selection: Selection, prefix: Path) -> Packed:
    """Afterwards the loader's root holds the selected shards and nothing else."""
    root = prefix / layout.LOADER_ROOT
    if prefix != workspace.root / layout.INSTALL:
        require_owned(root, layout.STAMP)
    result = Packed(dormant=selection.dormant)
    # Outside the root, since the loader would walk into a half-written shard.
    aside = prefix / ".krepro-partial"
    with locked_folder(prefix):
        if read_if_present(root / layout.STAMP) != COMPLETE:
            write_atomically(root / layout.STAMP, _UNDER_WAY)
        for arch, files in shard_files(workspace, selection, result):
            changed = sync_tree(root / arch, files, aside)
            (result.written if changed else result.unchanged).append(arch)
        for entry in sorted(root.iterdir()):
            if entry.name != layout.STAMP and entry.name not in selection.shards:
                remove(aside)
                entry.rename(aside)
                result.removed.append(entry.name)
        remove(aside)
        if read_if_present(root / layout.STAMP) != COMPLETE:
            write_atomically(root / layout.STAMP, COMPLETE)
    return result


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
