"""Read and write Clang offload bundles, which hold the code for several targets in one file.

Specification: https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

import re
import struct
import zlib
from collections.abc import Sequence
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
_CHUNK_BYTES = 1 << 20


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
    items = []
    total = 0
    try:
        (count,) = _COUNT.unpack_from(content, len(MAGIC))
        if count > MAX_ITEMS:
            raise FormatError(f"declares {count} bundle items; the limit is {MAX_ITEMS}")
        position = len(MAGIC) + _COUNT.size
        for _ in range(count):
            offset, size, triple_size = _ITEM.unpack_from(content, position)
            position += _ITEM.size + triple_size
            total += size
            if max(position, offset + size, total) > len(content):
                raise FormatError("is a bundle that is cut short")
            items.append(
                Item(content[position - triple_size : position], content[offset : offset + size])
            )
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    return items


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
    if not content.startswith(COMPRESSED_MAGIC):
        return content
    try:
        version, method = _VERSION_AND_METHOD.unpack_from(content)
        if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
            raise FormatError(
                f"is a bundle of version {version}, compressed by method {method}; upgrade krepro"
            )
        (size,) = _COMPRESSED_HEADERS[version].unpack_from(content)
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    if size > MAX_BUNDLE_BYTES:
        raise FormatError(f"is a bundle that expands to more than {MAX_BUNDLE_BYTES >> 30} GiB")
    uncompressed = _decompress(content[_COMPRESSED_HEADERS[version].size :], method, size + 1)
    if len(uncompressed) != size or not uncompressed.startswith(MAGIC):
        raise FormatError("is a compressed bundle that is damaged")
    return uncompressed


def _decompress(stream: bytes, method: int, limit: int) -> bytes:
    """Decompress a stream until it gives `limit` bytes. The result is empty if it is damaged."""
    import zstandard

    try:
        if method == _ZLIB:
            return zlib.decompressobj().decompress(stream, limit)
        reader = zstandard.ZstdDecompressor().stream_reader(stream)
        output = bytearray()
        while len(output) < limit and (chunk := reader.read(_CHUNK_BYTES)):
            output += chunk
        return bytes(output)
    except (zlib.error, zstandard.ZstdError):
        return b""


def _align(size: int) -> int:
    return size + -size % _ALIGNMENT
