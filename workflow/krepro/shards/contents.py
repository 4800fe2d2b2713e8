"""Work out the files of each shard. `pack` writes them, and `check-shards` compares with them."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from krepro.descriptors.base import Entry, InParts
from krepro.descriptors.collisions import Claims
from krepro.descriptors.describe import describe
from krepro.errors import KreproError
from krepro.formats import kpack
from krepro.formats.kpack import Blob, Part
from krepro.model.folder import Folder
from krepro.model.shard_layout import ArchiveName
from krepro.model.workspace import Workspace
from krepro.shards.compressed_objects import CompressedObjects
from krepro.workspace.selection import Selection


@dataclass(frozen=True)
class ShardContents:
    """What goes into one shard, according to the locks. It holds no object's bytes."""

    arch: str
    folders: list[Folder]
    archives: dict[ArchiveName, list[Entry]]

    @property
    def entries(self) -> int:
        """The number of entries in its archives."""
        return sum(map(len, self.archives.values()))


@dataclass(frozen=True)
class Shard:
    """One architecture's files, all in memory."""

    files: dict[str, bytes]


def list_contents(workspace: Workspace, selection: Selection) -> list[ShardContents]:
    """Return the contents of each selected shard, in the order in which to build them."""
    _require_zstd(workspace.params.zstd)
    return [
        ShardContents(arch, folders, archive_entries(workspace, arch, folders))
        for arch, folders in selection.shards.items()
    ]


def shard_files(
    workspace: Workspace, contents: ShardContents, objects: CompressedObjects
) -> dict[str, bytes | InParts]:
    """Return one shard's files by path. The archives refer to `objects`, and hold no object's bytes."""
    files: dict[str, bytes | InParts] = {}
    files |= descriptor_files(workspace, contents.arch, contents.folders)
    for archive, entries in contents.archives.items():
        blobs = ((entry.key, objects.blob_of(entry.stored)) for entry in entries)
        files[archive.path] = InParts(archive_parts(archive, blobs))
    return files


def build_shards(workspace: Workspace, selection: Selection) -> list[Shard]:
    """Build each selected shard, and return all of them in memory."""
    objects = CompressedObjects(workspace, io.BytesIO())
    shards = []
    for contents in list_contents(workspace, selection):
        files = {
            path: content if isinstance(content, bytes) else b"".join(content)
            for path, content in shard_files(workspace, contents, objects).items()
        }
        shards.append(Shard(files))
    return shards


def archive_parts(
    archive: ArchiveName, entries: Iterable[tuple[str, Blob]], scheme: str = kpack.ZSTD
) -> list[Part]:
    """Return the parts of the kpack file that holds these compressed objects under their keys."""
    return kpack.write_parts(
        archive.group, archive.arch, entries, scheme, with_variant_keys=archive.has_descriptors
    )


def archive_entries(
    workspace: Workspace, arch: str, folders: Sequence[Folder]
) -> dict[ArchiveName, list[Entry]]:
    """Return the entries that these folders put into each archive of a shard."""
    archives: dict[ArchiveName, list[Entry]] = {}
    paths = Claims()
    keys = Claims(ignores_case=False)
    for description, targets in describe(workspace, folders).items():
        op = description.op
        for entry in description.entries(arch, targets):
            if entry.archive not in archives:
                paths.claim(op, entry.archive.path, entry.archive)
                archives[entry.archive] = []
            place = f"{entry.key} in {entry.archive.path}"
            if keys.claim(op, place, entry.stored.built.sha256):
                archives[entry.archive].append(entry)
    return archives


def descriptor_files(
    workspace: Workspace, arch: str, folders: Sequence[Folder]
) -> dict[str, bytes]:
    """Return all files that these folders put into a shard, except the archives.

    No object is read.
    """
    files = {}
    claims = Claims()
    for description, targets in describe(workspace, folders).items():
        for path, content in description.packed_files(arch, targets).items():
            if claims.claim(description.op, path, content):
                files[path] = content
    return files


def _require_zstd(wanted: str | None) -> None:
    if wanted not in (None, kpack.ZSTD_VERSION):
        raise KreproError(
            f"params.yaml: pack.zstd asks for libzstd {wanted}, but this Python's `zstandard` has "
            f"{kpack.ZSTD_VERSION}, which may give other bytes; "
            f"install a `zstandard` that has libzstd {wanted}, or change pack.zstd"
        )
