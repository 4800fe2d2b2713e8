"""kpack version 1: a 64-byte header, the payload, and a MessagePack table of contents."""

import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgpack
import zstandard

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.code_object import LARGEST_OBJECT
from krepro.formats.json_text import member

MAGIC = b"KPAK"
VERSION = 1
ZSTD, UNCOMPRESSED = "zstd-per-kernel", "none"
ZSTD_VERSION = ".".join(map(str, zstandard.ZSTD_VERSION))
MOST_ENTRIES = 1 << 20
GREATEST_RATIO = 4096  # hipDNN refuses an entry that is this many times larger than its archive

_HEADER = struct.Struct("<4sIQ")
_WORD = struct.Struct("<I")
_PAYLOAD_OFFSET = 64


class Blob(NamedTuple):
    """An object in the form in which an archive stores it."""

    stored: bytes
    original_size: int


class Compressor:
    """Upstream's settings, so that the bytes are the same as its writer's."""

    def __init__(self) -> None:
        self._zstd = zstandard.ZstdCompressor(level=3)

    def __call__(self, content: bytes) -> Blob:
        return Blob(self._zstd.compress(content), len(content))


def write(
    group: str,
    arch: str,
    entries: Iterable[tuple[str, Blob]],
    scheme: str = ZSTD,
    *,
    with_variant_keys: bool = True,
) -> bytes:
    """An archive for one architecture. Keys with equal blobs share one ordinal."""
    ordinals: dict[bytes, int] = {}
    toc: Json = {}
    for key, blob in entries:
        if key in toc:
            raise FormatError(f"the archive key {key!r} is used twice")
        toc[key] = {
            arch: {
                "type": "hsaco",
                "ordinal": ordinals.setdefault(blob.stored, len(ordinals)),
                "original_size": blob.original_size,
            }
        }
        if with_variant_keys:
            toc[key][arch]["metadata"] = {"variant_key": key}
    table: Json = {
        "format_version": VERSION,
        "group_name": group,
        "gfx_arch_family": arch,
        "gfx_arches": [arch],
        "toc": toc,
        "compression_scheme": scheme,
    }
    if scheme == ZSTD:
        parts = _as_frames(ordinals)
        table["zstd_offset"] = _PAYLOAD_OFFSET
        table["zstd_size"] = sum(map(len, parts))
    else:
        parts = list(ordinals)
        table["blobs"] = _places_of(parts)
    table_offset = _PAYLOAD_OFFSET + sum(map(len, parts))
    header = _HEADER.pack(MAGIC, VERSION, table_offset).ljust(_PAYLOAD_OFFSET, b"\0")
    return b"".join([header, *parts, msgpack.packb(table)])


def _as_frames(frames: Collection[bytes]) -> list[bytes]:
    """Their count, and then each one after its size."""
    parts = [_WORD.pack(len(frames))]
    for frame in frames:
        parts += [_WORD.pack(len(frame)), frame]
    return parts


def _places_of(blobs: list[bytes]) -> list[Json]:
    places = []
    offset = _PAYLOAD_OFFSET
    for blob in blobs:
        places.append({"offset": offset, "size": len(blob)})
        offset += len(blob)
    return places


class Entry(NamedTuple):
    """One line of an archive's table of contents."""

    key: str
    arch: str
    ordinal: int
    original_size: int


@dataclass(frozen=True)
class Archive:
    """An archive whose table of contents has been read. Entries are decompressed when asked for."""

    content: bytes
    table: Json
    arches: tuple[str, ...]
    scheme: str
    entries: dict[tuple[str, str], Entry]
    spans: Sequence[tuple[int, int]]  # by ordinal: where the stored bytes start and end
    has_trailing_bytes: bool
    _zstd: zstandard.ZstdDecompressor = field(default_factory=zstandard.ZstdDecompressor)

    def stored(self, entry: Entry) -> bytes:
        start, end = self.spans[entry.ordinal]
        return self.content[start:end]

    def extract(self, entry: Entry) -> bytes:
        size = entry.original_size
        if not 0 <= size <= LARGEST_OBJECT or size // GREATEST_RATIO > len(self.content):
            raise FormatError(f"declares {size:,} bytes for {entry.key}, more than hipDNN accepts")
        content = self.stored(entry)
        if self.scheme == ZSTD:
            try:
                # The frame's own claim decides what zstd allocates, so check it first.
                if zstandard.frame_content_size(content) not in (size, -1):
                    raise zstandard.ZstdError("its frame declares another size")
                content = self._zstd.decompress(content, max_output_size=size or 1)
            except zstandard.ZstdError as error:
                raise FormatError(f"cannot decompress {entry.key}: {error}") from None
        if len(content) != size:
            raise FormatError(f"holds {len(content)} bytes for {entry.key} instead of {size}")
        return content


def read(content: bytes) -> Archive:
    if len(content) < _HEADER.size or not content.startswith(MAGIC):
        raise FormatError("is not a kpack archive")
    _, version, table_offset = _HEADER.unpack_from(content)
    if version != VERSION:
        raise FormatError(f"is kpack version {version}; this krepro reads version {VERSION}")
    if not _HEADER.size <= table_offset < len(content):
        raise FormatError("is cut short: its table of contents lies past the end")
    trailing = False
    try:
        table = msgpack.unpackb(content[table_offset:])
    except msgpack.ExtraData as extra:
        table = extra.unpacked
        trailing = True
    except (ValueError, msgpack.UnpackException):
        raise FormatError("is cut short or damaged: its table of contents is unreadable") from None
    toc = member(table, "toc", dict)
    scheme = table.get("compression_scheme", UNCOMPRESSED)
    if scheme not in (ZSTD, UNCOMPRESSED):
        raise FormatError("uses an unknown compression scheme")
    spans = _frames(content, table) if scheme == ZSTD else _blobs(table)
    if not all(_HEADER.size <= start <= end <= table_offset for start, end in spans):
        raise FormatError("has an entry that overruns its payload")
    entries = {}
    for key in toc:
        for arch, item in member(toc, key, dict).items():
            ordinal = member(item, "ordinal", int)
            if not (isinstance(key, str) and isinstance(arch, str) and 0 <= ordinal < len(spans)):
                raise FormatError(f"has no stored object for {key!r}")
            entries[key, arch] = Entry(key, arch, ordinal, member(item, "original_size", int))
    arches = member(table, "gfx_arches", list)
    if not all(isinstance(arch, str) for arch in arches):
        raise FormatError("lacks a valid 'gfx_arches'")
    return Archive(content, table, tuple(arches), scheme, entries, spans, trailing)


def _blobs(table: Any) -> list[tuple[int, int]]:
    starts_and_sizes = [
        (member(blob, "offset", int), member(blob, "size", int))
        for blob in member(table, "blobs", list)
    ]
    return [(start, start + size) for start, size in starts_and_sizes]


def _frames(content: bytes, table: Any) -> list[tuple[int, int]]:
    at = member(table, "zstd_offset", int)
    end = at + member(table, "zstd_size", int)
    if not 0 <= at <= end - _WORD.size or end > len(content):
        raise FormatError("declares a payload that lies past the end")
    (count,) = _WORD.unpack_from(content, at)
    if count > MOST_ENTRIES:
        raise FormatError(f"declares {count:,} entries; the limit is {MOST_ENTRIES:,}")
    at += _WORD.size
    spans = []
    for _ in range(count):
        start = at + _WORD.size
        size = _WORD.unpack_from(content, at)[0] if start <= end else 0
        at = start + size
        if at > end:
            raise FormatError("has a frame that overruns its payload")
        spans.append((start, at))
    return spans
