"""Read and write kpack archives of version 1.

An archive has a header that is padded to 64 bytes, the payload, and a MessagePack table of
contents. The specification is the docstring of `PackedKernelArchive`, in
`shared/kpack/python/rocm_kpack/kpack.py` of https://github.com/ROCm/rocm-systems.
"""

import hashlib
import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import msgpack
import zstandard

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats.code_object import MAX_OBJECT_BYTES
from krepro.formats.json_text import member

MAGIC = b"KPAK"
VERSION = 1
ZSTD, UNCOMPRESSED = "zstd-per-kernel", "none"
ZSTD_VERSION = ".".join(map(str, zstandard.ZSTD_VERSION))
MAX_ENTRIES = 1 << 20
MAX_RATIO = 4096  # hipDNN refuses an entry that is this many times larger than its archive.

_HEADER = struct.Struct("<4sIQ")
_WORD = struct.Struct("<I")
_PAYLOAD_OFFSET = 64
_CHUNK_BYTES = 1 << 14  # Each search for the end of a table copies at least this much.


class Sliceable(Protocol):
    """Bytes that may be in memory or in a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes | memoryview: ...


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A part of some bytes, which is read only when it is needed."""

    identity: str | bytes  # a digest, which is equal for excerpts with equal content
    source: Sliceable = field(compare=False)
    start: int = field(compare=False)
    size: int = field(compare=False)

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        return bytes(self.source[self.start : self.start + self.size])


Part = bytes | Excerpt


class Blob(NamedTuple):
    """An object in the form in which an archive stores it."""

    stored: Part
    original_size: int


class Compressor:
    """A compressor with upstream's settings, so that it gives the same bytes as upstream's."""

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
    """Return an archive for one architecture. Keys with equal blobs share one stored copy."""
    parts = write_parts(group, arch, entries, scheme, with_variant_keys=with_variant_keys)
    return b"".join(map(bytes, parts))


def write_parts(
    group: str,
    arch: str,
    entries: Iterable[tuple[str, Blob]],
    scheme: str = ZSTD,
    *,
    with_variant_keys: bool = True,
) -> list[Part]:
    """Return the parts that `write` joins. No excerpt is read."""
    ordinals: dict[Part, int] = {}
    toc: Json = {}
    for key, blob in entries:
        if key in toc:
            raise FormatError(f"the archive key {key!r} is used twice")
        ordinal = ordinals.setdefault(blob.stored, len(ordinals))
        entry: Json = {"type": "hsaco", "ordinal": ordinal, "original_size": blob.original_size}
        if with_variant_keys:
            entry["metadata"] = {"variant_key": key}
        toc[key] = {arch: entry}
    table: Json = {
        "format_version": VERSION,
        "group_name": group,
        "gfx_arch_family": arch,
        "gfx_arches": [arch],
        "toc": toc,
        "compression_scheme": scheme,
    }
    if scheme == ZSTD:
        parts = _zstd_payload(ordinals)
        table["zstd_offset"] = _PAYLOAD_OFFSET
        table["zstd_size"] = sum(map(len, parts))
    else:
        parts = list(ordinals)
        table["blobs"] = _blob_locations(parts)
    table_offset = _PAYLOAD_OFFSET + sum(map(len, parts))
    header = _HEADER.pack(MAGIC, VERSION, table_offset).ljust(_PAYLOAD_OFFSET, b"\0")
    return [header, *parts, msgpack.packb(table)]


def _zstd_payload(frames: Collection[Part]) -> list[Part]:
    """Return the parts of a zstd payload: the number of frames, then each size and frame."""
    parts: list[Part] = [_WORD.pack(len(frames))]
    for frame in frames:
        parts += [_WORD.pack(len(frame)), frame]
    return parts


def _blob_locations(blobs: list[Part]) -> list[Json]:
    """Return the offset and size of each blob in an uncompressed payload."""
    locations = []
    offset = _PAYLOAD_OFFSET
    for blob in blobs:
        locations.append({"offset": offset, "size": len(blob)})
        offset += len(blob)
    return locations


class Entry(NamedTuple):
    """An entry of an archive's table of contents."""

    key: str
    arch: str
    ordinal: int
    original_size: int


@dataclass(frozen=True)
class Archive:
    """An archive whose table of contents has been read. Entries are decompressed on demand."""

    content: Sliceable
    table: Json
    arches: tuple[str, ...]
    scheme: str
    entries: dict[tuple[str, str], Entry]
    spans: Sequence[tuple[int, int]]  # by ordinal: where the stored bytes start and end
    has_trailing_bytes: bool
    _zstd: zstandard.ZstdDecompressor = field(default_factory=zstandard.ZstdDecompressor)

    def stored(self, entry: Entry) -> bytes:
        """Return an entry's bytes as the archive stores them, without decompressing them."""
        start, end = self.spans[entry.ordinal]
        return bytes(self.content[start:end])

    def blob(self, entry: Entry) -> Blob:
        """Return an entry's blob, as an excerpt of the archive."""
        start, end = self.spans[entry.ordinal]
        digest = hashlib.sha256(self.content[start:end]).digest()
        return Blob(Excerpt(digest, self.content, start, end - start), entry.original_size)

    def extract(self, entry: Entry) -> bytes:
        """Return an entry's object, after checking its size."""
        size = entry.original_size
        if not 0 <= size <= MAX_OBJECT_BYTES or size // MAX_RATIO > len(self.content):
            raise FormatError(f"declares {size:,} bytes for {entry.key}, more than hipDNN accepts")
        content = self.stored(entry)
        if self.scheme == ZSTD:
            try:
                # zstd allocates the size that the frame declares, so that size is checked first.
                if zstandard.frame_content_size(content) not in (size, -1):
                    raise zstandard.ZstdError("its frame declares another size")
                content = self._zstd.decompress(content, max_output_size=size or 1)
            except zstandard.ZstdError as error:
                raise FormatError(f"cannot decompress {entry.key}: {error}") from None
        if len(content) != size:
            raise FormatError(f"holds {len(content)} bytes for {entry.key} instead of {size}")
        return content


def size_of(content: memoryview) -> int:
    """Return the size of the archive with which some bytes start."""
    table_offset: int = _HEADER.unpack_from(content)[2]
    unpacker = msgpack.Unpacker()
    for start in range(table_offset, len(content), _CHUNK_BYTES):
        try:
            unpacker.feed(content[start : start + _CHUNK_BYTES])
            unpacker.skip()
            return table_offset + int(unpacker.tell())
        except msgpack.OutOfData:
            continue
        except (ValueError, msgpack.UnpackException):
            break
    raise FormatError("is cut short or damaged: its table of contents is unreadable")


def table_size(content: bytes | memoryview) -> int:
    """Return the size of an archive's table of contents, without parsing it."""
    if len(content) < _HEADER.size:
        raise FormatError("is not a kpack archive")
    table_offset: int = _HEADER.unpack_from(content)[2]
    return len(content) - table_offset


def read(content: Sliceable) -> Archive:
    """Parse and validate an archive's header and table of contents."""
    if len(content) < _HEADER.size or content[: len(MAGIC)] != MAGIC:
        raise FormatError("is not a kpack archive")
    _, version, table_offset = _HEADER.unpack(content[: _HEADER.size])
    if version != VERSION:
        raise FormatError(f"is kpack version {version}; this krepro reads version {VERSION}")
    if not _HEADER.size <= table_offset < len(content):
        raise FormatError("is cut short: its table of contents lies past the end")
    has_trailing_bytes = False
    try:
        table = msgpack.unpackb(content[table_offset:])
    except msgpack.ExtraData as extra:
        table = extra.unpacked
        has_trailing_bytes = True
    except (ValueError, msgpack.UnpackException):
        raise FormatError("is cut short or damaged: its table of contents is unreadable") from None
    toc = member(table, "toc", dict)
    scheme = table.get("compression_scheme", UNCOMPRESSED)
    if scheme not in (ZSTD, UNCOMPRESSED):
        raise FormatError("uses an unknown compression scheme")
    spans = _frame_spans(content, table) if scheme == ZSTD else _blob_spans(table)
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
    return Archive(content, table, tuple(arches), scheme, entries, spans, has_trailing_bytes)


def _blob_spans(table: Any) -> list[tuple[int, int]]:
    """Return the start and end of each blob in an uncompressed payload."""
    spans = []
    for blob in member(table, "blobs", list):
        start = member(blob, "offset", int)
        spans.append((start, start + member(blob, "size", int)))
    return spans


def _frame_spans(content: Sliceable, table: Any) -> list[tuple[int, int]]:
    """Return the start and end of each frame in a zstd payload."""
    offset = member(table, "zstd_offset", int)
    end = offset + member(table, "zstd_size", int)
    if not 0 <= offset <= end - _WORD.size or end > len(content):
        raise FormatError("declares a payload that lies past the end")
    (count,) = _WORD.unpack(content[offset : offset + _WORD.size])
    if count > MAX_ENTRIES:
        raise FormatError(f"declares {count:,} entries; the limit is {MAX_ENTRIES:,}")
    offset += _WORD.size
    spans = []
    for _ in range(count):
        start = offset + _WORD.size
        size = _WORD.unpack(content[offset:start])[0] if start <= end else 0
        offset = start + size
        if offset > end:
            raise FormatError("has a frame that overruns its payload")
        spans.append((start, offset))
    return spans
