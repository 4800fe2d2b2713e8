"""The files of one architecture's shard. Pack writes them, and check-shards compares with them."""

import functools
import os
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.kernel import Argument
from krepro.errors import KreproError
from krepro.formats import json_text, kpack, sidecar
from krepro.formats.kpack import Blob
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.shards.description import Description, describe
from krepro.operations.shards.layout import GROUP, MARKER, archive_path, sidecar_path
from krepro.operations.shards.outputs import verified_bytes

# A blank in a template. It is random, so that no text of a user's can be taken for it.
_BLANK = os.urandom(8).hex()


@dataclass(frozen=True)
class Shard:
    """One architecture's files, ready to be written."""

    arch: str
    files: dict[str, bytes]
    entries: int  # in its archive
    compressed: int  # those of them that no earlier shard had


def shards_of(workspace: Workspace, selection: Selection) -> Iterator[Shard]:
    """One at a time. An object is compressed once, and kept only while a shard needs it."""
    _require_zstd(workspace.params.zstd)
    descriptions = describe(workspace, selection.folders)
    uses_left = Counter[str]()
    for folders in selection.shards.values():
        for folder in folders:
            objects = descriptions[folder.op_path].objects(folder.target)
            uses_left.update(built.sha256 for built in objects)

    compress = kpack.Compressor()
    blobs: dict[str, Blob] = {}
    for arch, folders in selection.shards.items():
        entries = []
        compressed = 0
        for folder in folders:
            for each in descriptions[folder.op_path].described(folder.target):
                digest = each.built.sha256
                if digest not in blobs:
                    blobs[digest] = compress(verified_bytes(workspace, folder, each.built))
                    compressed += 1
                entries.append((each.toc_key, blobs[digest]))
                uses_left[digest] -= 1
                if uses_left[digest] == 0:
                    del blobs[digest]
        files = descriptor_files(arch, folders, descriptions)
        files[archive_path(arch)] = kpack.write(GROUP, arch, entries)
        yield Shard(arch, files, len(entries), compressed)


def descriptor_files(
    arch: str, folders: list[Folder], descriptions: dict[str, Description]
) -> dict[str, bytes]:
    """All of a shard but its archive, which needs no object."""
    files: dict[str, bytes] = {}
    for folder in folders:
        description = descriptions[folder.op_path]
        template = _template(description, folder.target)
        path = description.kdp_path(folder.target)
        files |= description.shared_files
        files[path] = template.kdp_for(arch)
        files[sidecar_path(path)] = template.sidecar_for(arch)
        files[f"{posixpath.dirname(path)}/{MARKER}"] = b""
    return files


def _require_zstd(wanted: str | None) -> None:
    if wanted not in (None, kpack.ZSTD_VERSION):
        raise KreproError(
            f"params.yaml: pack.zstd asks for libzstd {wanted}, but this Python's `zstandard` has "
            f"{kpack.ZSTD_VERSION}, which may give other bytes; install that one, or change pack.zstd"
        )


@dataclass(frozen=True)
class _Template:
    """A target's packed JSON, with a blank for the architecture.

    A generic target's shards differ only in that name, so their JSON is made once.
    """

    kdp: bytes
    ukds: list[bytes]  # in the form that is hashed, and in the sidecar's order
    sidecar_pieces: list[bytes]  # the sidecar's text before, between and after those hashes

    def kdp_for(self, arch: str) -> bytes:
        return _filled(self.kdp, arch) + b"\n"

    def sidecar_for(self, arch: str) -> bytes:
        first, *later = self.sidecar_pieces
        parts = [first]
        for ukd, piece in zip(self.ukds, later, strict=True):
            parts.append(sha256(_filled(ukd, arch)).encode())
            parts.append(piece)
        return sidecar.write(b"".join(parts))


@functools.lru_cache(maxsize=64)
def _template(description: Description, target: str) -> _Template:
    way_up = "../" * description.kdp_path(target).count("/")
    library = way_up + archive_path(_BLANK)
    ukds = {}
    sidecar_entries = {}
    for each in description.described(target):
        kernel = each.built.kernels[0]
        source = {
            "kind": "kpack",
            "library": library,
            "toc_key": each.toc_key,
            "symbol": kernel.symbol,
            "sha256": each.built.sha256,
            "signature": signature(kernel.arguments),
        }
        ukds[each.id] = each.ukd(source, [_BLANK])
        sidecar_entries[each.id] = {"ukd_sha256": _BLANK, "provenance": each.provenance}
    kdp = description.kdp(target, [_BLANK], list(ukds.values()))
    sidecar_json = {"version": "1.0", "kdp_id": kdp["id"], "entries": sidecar_entries}
    return _Template(
        kdp=json_text.compact(kdp),
        ukds=[json_text.compact(ukds[key], sort_keys=True) for key in sorted(ukds)],
        sidecar_pieces=json_text.compact(sidecar_json, sort_keys=True).split(_BLANK.encode()),
    )


@functools.lru_cache(maxsize=256)  # an op's objects mostly share one
def signature(arguments: tuple[Argument, ...]) -> list[Json]:
    """A kernel's arguments, as its packed descriptor gives them."""
    return [argument.to_json() for argument in arguments]


def _filled(template: bytes, arch: str) -> bytes:
    return template.replace(_BLANK.encode(), arch.encode())
