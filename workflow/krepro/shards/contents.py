"""Work out the files of each shard. `pack` writes them, and `check-shards` compares with them."""

from collections.abc import Mapping, Sequence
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
from krepro.shards.outputs import read_verified_object
from krepro.workspace.selection import Selection


@dataclass(frozen=True)
class ShardContents:
    """What goes into one shard, according to the locks. It holds no object's bytes."""

    arch: str
    folders: list[Folder]
    archives: dict[ArchiveName, list[Entry]]
    last_uses: set[str]  # the digests of its objects that no later shard has


@dataclass(frozen=True)
class Shard:
    """One architecture's files, ready to be written."""

    files: dict[str, bytes]
    entries: int  # the number of entries in its archives
    compressed: int  # the number of objects that had to be compressed for it
    blobs_to_reuse: dict[str, Blob]  # the compressed objects that later shards need, by digest


def list_contents(workspace: Workspace, selection: Selection) -> list[ShardContents]:
    """Return the contents of each selected shard, in the order in which to build them."""
    _require_zstd(workspace.params.zstd)
    shards = []
    last_user: dict[str, ShardContents] = {}
    for arch, folders in selection.shards.items():
        contents = ShardContents(arch, folders, archive_entries(workspace, arch, folders), set())
        shards.append(contents)
        for entries in contents.archives.values():
            for entry in entries:
                last_user[entry.stored.built.sha256] = contents
    for digest, contents in last_user.items():
        contents.last_uses.add(digest)
    return shards


def build_shard(
    workspace: Workspace, contents: ShardContents, earlier_blobs: Mapping[str, Blob]
) -> Shard:
    """Build one shard's files in memory.

    `earlier_blobs` is the previous shard's `blobs_to_reuse`. So each object is compressed once, and
    stays in memory only until the last shard that needs it.
    """
    files = descriptor_files(workspace, contents.arch, contents.folders)
    compress = kpack.Compressor()
    blobs = dict(earlier_blobs)
    for archive, entries in contents.archives.items():
        keyed_blobs = []
        for entry in entries:
            digest = entry.stored.built.sha256
            if digest not in blobs:
                blobs[digest] = compress(read_verified_object(workspace, entry.stored))
            keyed_blobs.append((entry.key, blobs[digest]))
        files[archive.path] = archive_bytes(archive, keyed_blobs)
    return Shard(
        files=files,
        entries=sum(map(len, contents.archives.values())),
        compressed=len(blobs) - len(earlier_blobs),
        blobs_to_reuse={digest: blobs[digest] for digest in blobs.keys() - contents.last_uses},
    )


def build_shards(workspace: Workspace, selection: Selection) -> list[Shard]:
    """Build each selected shard by itself, and return all of them in memory."""
    all_contents = list_contents(workspace, selection)
    return [build_shard(workspace, contents, {}) for contents in all_contents]


def archive_bytes(
    archive: ArchiveName, entries: list[tuple[str, Blob]], scheme: str = kpack.ZSTD
) -> bytes:
    """Return the kpack file that holds these compressed objects under their keys."""
    return kpack.write(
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
