"""The files of one architecture's shard. Pack writes them, and check-shards compares with them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.descriptors.base import Entry
from krepro.descriptors.collisions import Claims
from krepro.descriptors.describe import describe
from krepro.errors import KreproError
from krepro.formats import kpack
from krepro.formats.kpack import Blob
from krepro.model.folder import Folder
from krepro.model.shard_layout import ArchiveName
from krepro.model.workspace import Workspace
from krepro.shards.outputs import verified_bytes
from krepro.workspace.selection import Selection


@dataclass(frozen=True)
class Shard:
    """One architecture's files, ready to be written."""

    arch: str
    files: dict[str, bytes]
    entries: int  # in its archives
    compressed: int  # those of them that no earlier shard had


def shards_of(workspace: Workspace, selection: Selection) -> Iterator[Shard]:
    """One at a time. An object is compressed once, and kept only while a shard needs it."""
    _require_zstd(workspace.params.zstd)
    uses_left = Counter[str]()
    for arch, folders in selection.shards.items():
        for entries in archives_of(workspace, arch, folders).values():
            uses_left.update(entry.stored.built.sha256 for entry in entries)

    compress = kpack.Compressor()
    blobs: dict[str, Blob] = {}
    for arch, folders in selection.shards.items():
        files = descriptor_files(workspace, arch, folders)
        count = 0
        compressed = 0
        for archive, entries in archives_of(workspace, arch, folders).items():
            keyed = []
            for entry in entries:
                digest = entry.stored.built.sha256
                if digest not in blobs:
                    blobs[digest] = compress(verified_bytes(workspace, entry.stored))
                    compressed += 1
                keyed.append((entry.key, blobs[digest]))
                uses_left[digest] -= 1
                if uses_left[digest] == 0:
                    del blobs[digest]
            files[archive.path] = archive_bytes(archive, keyed)
            count += len(keyed)
        yield Shard(arch, files, count, compressed)


def archive_bytes(
    archive: ArchiveName, entries: list[tuple[str, Blob]], scheme: str = kpack.ZSTD
) -> bytes:
    return kpack.write(
        archive.group, archive.arch, entries, scheme, with_variant_keys=archive.has_descriptors
    )


def archives_of(
    workspace: Workspace, arch: str, folders: Sequence[Folder]
) -> dict[ArchiveName, list[Entry]]:
    archives: dict[ArchiveName, list[Entry]] = {}
    paths = Claims()
    keys = Claims(ignores_case=False)
    for description, targets in describe(workspace, folders).items():
        op = description.op
        for entry in description.entries(arch, targets):
            if entry.archive not in archives:
                paths.is_new(op, entry.archive.path, entry.archive)
                archives[entry.archive] = []
            place = f"{entry.key} in {entry.archive.path}"
            if keys.is_new(op, place, entry.stored.built.sha256):
                archives[entry.archive].append(entry)
    return archives


def descriptor_files(
    workspace: Workspace, arch: str, folders: Sequence[Folder]
) -> dict[str, bytes]:
    """All of a shard but its archives, which needs no object."""
    files = {}
    claims = Claims()
    for description, targets in describe(workspace, folders).items():
        for path, content in description.packed_files(arch, targets).items():
            if claims.is_new(description.op, path, content):
                files[path] = content
    return files


def telling_paths(workspace: Workspace, arch: str, folders: Sequence[Folder]) -> set[str]:
    """The files that show these folders to be in a shard: all but the archive that ops share."""
    archives = archives_of(workspace, arch, folders)
    own_archives = (archive.path for archive in archives if not archive.has_descriptors)
    return {*descriptor_files(workspace, arch, folders), *own_archives}


def _require_zstd(wanted: str | None) -> None:
    if wanted not in (None, kpack.ZSTD_VERSION):
        raise KreproError(
            f"params.yaml: pack.zstd asks for libzstd {wanted}, but this Python's `zstandard` has "
            f"{kpack.ZSTD_VERSION}, which may give other bytes; install that one, or change pack.zstd"
        )
