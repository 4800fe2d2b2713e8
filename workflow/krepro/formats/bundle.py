"""Clang offload bundles: several targets' code in one file.

The format: https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

import re
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from krepro.errors import FormatError

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
MOST_ITEMS = 256
LARGEST_BUNDLE = 2 << 30  # when it is decompressed

_COUNT = struct.Struct("<Q")
_ITEM = struct.Struct("<Q Q Q")  # its offset, its size, and the size of its triple
_ALIGNMENT = 4096
_AMDGPU = re.compile(rb"-(amdgcn|amdgpu[\w.]*)-")  # newer triples have the processor's number

_VERSION_AND_METHOD = struct.Struct("<4x H H")
_ZLIB = 0
_ZSTD = 1
# By version: the rest of a compressed bundle's header, of which only the size inside is read.
_SIZE_INSIDE = {
    1: struct.Struct("<8x I 8x"),
    2: struct.Struct("<12x I 8x"),
    3: struct.Struct("<16x Q 8x"),
}
_CHUNK = 1 << 20


class Item(NamedTuple):
    """One target's code."""

    triple: bytes
    content: bytes

    @property
    def is_amdgpu(self) -> bool:
        return _AMDGPU.search(self.triple) is not None


def device_objects(content: bytes) -> list[bytes]:
    """The AMDGPU items of a bundle. Anything else is its own single item."""
    if content.startswith(COMPRESSED_MAGIC):
        raise FormatError(
            "is a compressed offload bundle, which hipDNN does not load; "
            "build it with --no-offload-compress"
        )
    if not content.startswith(MAGIC):
        return [content]
    return [item.content for item in read(content) if item.is_amdgpu]


def read(content: bytes) -> list[Item]:
    items = []
    total = 0
    try:
        (count,) = _COUNT.unpack_from(content, len(MAGIC))
        if count > MOST_ITEMS:
            raise FormatError(f"declares {count} bundle items; the limit is {MOST_ITEMS}")
        at = len(MAGIC) + _COUNT.size
        for _ in range(count):
            offset, size, triple_size = _ITEM.unpack_from(content, at)
            at += _ITEM.size + triple_size
            total += size
            if max(at, offset + size, total) > len(content):
                raise FormatError("is a bundle that is cut short")
            items.append(Item(content[at - triple_size : at], content[offset : offset + size]))
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    return items


def write(items: Sequence[Item]) -> bytes:
    head = MAGIC + _COUNT.pack(len(items))
    start = _aligned(len(head) + sum(_ITEM.size + len(item.triple) for item in items))
    body = b""
    for item in items:
        body = body.ljust(_aligned(len(body)), b"\0")
        head += _ITEM.pack(start + len(body), len(item.content), len(item.triple)) + item.triple
        body += item.content
    return head.ljust(start, b"\0") + body


def decompressed(content: bytes) -> bytes:
    """The bundle inside a compressed one. Anything else comes back as it is."""
    if not content.startswith(COMPRESSED_MAGIC):
        return content
    try:
        version, method = _VERSION_AND_METHOD.unpack_from(content)
        if version not in _SIZE_INSIDE or method not in (_ZLIB, _ZSTD):
            raise FormatError(
                f"is a bundle of version {version}, compressed by method {method}; upgrade krepro"
            )
        (size,) = _SIZE_INSIDE[version].unpack_from(content)
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    if size > LARGEST_BUNDLE:
        raise FormatError(f"is a bundle that expands to more than {LARGEST_BUNDLE >> 30} GiB")
    inside = _expanded(content[_SIZE_INSIDE[version].size :], method, size + 1)
    if len(inside) != size or not inside.startswith(MAGIC):
        raise FormatError("is a compressed bundle that is damaged")
    return inside


def _expanded(stream: bytes, method: int, most: int) -> bytes:
    """Empty if it is damaged."""
    import zstandard

    try:
        if method == _ZLIB:
            return zlib.decompressobj().decompress(stream, most)
        reader = zstandard.ZstdDecompressor().stream_reader(stream)
        inside = bytearray()
        while len(inside) < most and (chunk := reader.read(_CHUNK)):
            inside += chunk
        return bytes(inside)
    except (zlib.error, zstandard.ZstdError):
        return b""


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
