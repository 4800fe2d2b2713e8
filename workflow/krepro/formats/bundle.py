"""Read and write Clang offload bundles, which hold the code for several targets in one file.

Specification: https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

import contextlib
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from krepro.errors import FormatError

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
MAX_ITEMS = 256
MAX_BUNDLE_BYTES = 2 << 30  # after decompression

_COUNT = struct.Struct("<Q")
_ITEM = struct.Struct("<Q Q Q")  # an item's offset, its size, and the size of its triple
_ALIGNMENT = 4096
_AMDGPU = re.compile(rb"-(amdgcn|amdgpu[\w.]*)-")  # Newer triples include the processor's number.

_VERSION_AND_METHOD = struct.Struct("<4x H H")
_ZLIB = 0
_ZSTD = 1
# The header of a compressed bundle, by version. Only the uncompressed size is read from it.
_COMPRESSED_HEADERS = {
    1: struct.Struct("<8x I 8x"),
    2: struct.Struct("<12x I 8x"),
    3: struct.Struct("<16x Q 8x"),
}
_CHUNK_BYTES = 1024  # This many bytes expand to at most 32 MiB, so a false size is noticed early.
_NOT_ZERO = re.compile(rb"[^\0]")


class Item(NamedTuple):
    """The code for one target in a bundle."""

    triple: bytes
    content: bytes

    @property
    def is_amdgpu(self) -> bool:
        return _AMDGPU.search(self.triple) is not None


def device_objects(content: bytes) -> list[bytes]:
    """Return the AMDGPU objects in a bundle, or the content itself if it is not a bundle."""
    if content.startswith(COMPRESSED_MAGIC):
        raise FormatError(
            "is a compressed offload bundle, which hipDNN does not load; "
            "build it with --no-offload-compress"
        )
    if not content.startswith(MAGIC):
        return [content]
    return [item.content for item in read(content) if item.is_amdgpu]


def read(content: bytes) -> list[Item]:
    """Return the items of an uncompressed bundle."""
    return _read_at(content, 0)[0]


def read_all(content: bytes) -> Iterator[Item]:
    """Yield the items of bundles that follow one another, each of which may be compressed.

    A linker joins the bundles of several source files in this way, with zeros between them.
    """
    start = 0
    while start < len(content):
        if content.startswith(COMPRESSED_MAGIC, start):
            uncompressed, end = _decompress_at(content, start)
            items = read(uncompressed)
        elif content.startswith(MAGIC, start):
            items, end = _read_at(content, start)
        else:
            raise FormatError(f"has bytes at {start:#x} that belong to no bundle")
        yield from items
        following = _NOT_ZERO.search(content, end)
        start = following.start() if following else len(content)


def is_bundle(content: bytes) -> bool:
    """Return whether some bytes start with a bundle, compressed or not."""
    return content.startswith((MAGIC, COMPRESSED_MAGIC))


def _read_at(content: bytes, start: int) -> tuple[list[Item], int]:
    """Return the items of the uncompressed bundle at an offset, and the offset of its end."""
    items = []
    total = end = 0
    try:
        (count,) = _COUNT.unpack_from(content, start + len(MAGIC))
        if count > MAX_ITEMS:
            raise FormatError(f"declares {count} bundle items; the limit is {MAX_ITEMS}")
        position = start + len(MAGIC) + _COUNT.size
        for _ in range(count):
            offset, size, triple_size = _ITEM.unpack_from(content, position)
            position += _ITEM.size + triple_size
            total += size
            end = max(end, start + offset + size)
            if max(position, end, start + total) > len(content):
                raise FormatError("is a bundle that is cut short")
            triple = content[position - triple_size : position]
            items.append(Item(triple, content[start + offset : start + offset + size]))
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    return items, max(position, end)


def write(items: Sequence[Item]) -> bytes:
    """Return an uncompressed bundle of these items."""
    head = MAGIC + _COUNT.pack(len(items))
    start = _align(len(head) + sum(_ITEM.size + len(item.triple) for item in items))
    body = b""
    for item in items:
        body = body.ljust(_align(len(body)), b"\0")
        head += _ITEM.pack(start + len(body), len(item.content), len(item.triple)) + item.triple
        body += item.content
    return head.ljust(start, b"\0") + body


def decompressed(content: bytes) -> bytes:
    """Return the bundle inside a compressed bundle. Any other content is returned unchanged."""
    return _decompress_at(content, 0)[0] if content.startswith(COMPRESSED_MAGIC) else content


def _decompress_at(content: bytes, start: int) -> tuple[bytes, int]:
    """Return the bundle inside the compressed bundle at an offset, and the offset of its end."""
    try:
        version, method = _VERSION_AND_METHOD.unpack_from(content, start)
        if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
            raise FormatError(
                f"is a bundle of version {version}, compressed by method {method}; upgrade krepro"
            )
        (size,) = _COMPRESSED_HEADERS[version].unpack_from(content, start)
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    if size > MAX_BUNDLE_BYTES:
        raise FormatError(f"is a bundle that expands to more than {MAX_BUNDLE_BYTES >> 30} GiB")

    import zstandard

    stream = (
        zlib.decompressobj() if method == _ZLIB else zstandard.ZstdDecompressor().decompressobj()
    )
    output = bytearray()
    position = start + _COMPRESSED_HEADERS[version].size
    with contextlib.suppress(zlib.error, zstandard.ZstdError):
        while not stream.eof and len(output) <= size and position < len(content):
            chunk = content[position : position + _CHUNK_BYTES]
            output += stream.decompress(chunk)
            position += len(chunk)
    if not stream.eof or len(output) != size or not output.startswith(MAGIC):
        raise FormatError("is a compressed bundle that is damaged")
    return bytes(output), position - len(stream.unused_data)


def _align(size: int) -> int:
    return size + -size % _ALIGNMENT
