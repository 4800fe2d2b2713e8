"""Read and write Clang offload bundles, which hold the code for several targets in one file.

Specification: https://clang.llvm.org/docs/ClangOffloadBundler.html
"""

import contextlib
import io
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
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
_LABEL = re.compile(r"-(gfx.+|amdgcnspirv|sm_\w+)$")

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
        return is_for_amdgpu(self.triple)


class Span(NamedTuple):
    """Where the code for one target lies in a bundle."""

    triple: bytes
    start: int
    end: int


def is_for_amdgpu(triple: bytes) -> bool:
    """Return whether an item's triple is that of an AMD GPU's machine code or bitcode."""
    return _AMDGPU.search(triple) is not None


def label_of(triple: bytes) -> str:
    """Return the target that ends an item's triple, such as `gfx942:xnack-`, or else the triple."""
    text = triple[:256].decode(errors="replace")
    match = _LABEL.search(text)
    return match[1] if match else text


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
            items, inner_end = _read_at(uncompressed, 0)
            if _NOT_ZERO.search(uncompressed, inner_end):
                raise FormatError("is a compressed bundle with more in it than one bundle")
        elif content.startswith(MAGIC, start):
            items, end = _read_at(content, start)
        else:
            raise FormatError(f"has bytes at {start:#x} that belong to no bundle")
        yield from items
        start = skip_zeros(content, end)


def skip_zeros(content: bytes | memoryview, start: int) -> int:
    """Return the offset of the next byte that is not zero, or else the end."""
    following = _NOT_ZERO.search(content, start)
    return following.start() if following else len(content)


def is_bundle(content: bytes) -> bool:
    """Return whether some bytes start with a bundle, compressed or not."""
    return content.startswith((MAGIC, COMPRESSED_MAGIC))


def _read_at(content: bytes, start: int) -> tuple[list[Item], int]:
    """Return the items of the uncompressed bundle at an offset, and the offset of its end."""
    spans, size = locate(memoryview(content)[start:])
    items = [Item(one.triple, content[start + one.start : start + one.end]) for one in spans]
    return items, start + size


def locate(content: memoryview) -> tuple[list[Span], int]:
    """Return the items and the size of the uncompressed bundle with which some bytes start."""
    if content[: len(MAGIC)] != MAGIC:
        raise FormatError("is no bundle")
    spans = []
    total = end = 0
    try:
        (count,) = _COUNT.unpack_from(content, len(MAGIC))
        if count > MAX_ITEMS:
            raise FormatError(f"declares {count} bundle items; the limit is {MAX_ITEMS}")
        position = len(MAGIC) + _COUNT.size
        for _ in range(count):
            offset, size, triple_size = _ITEM.unpack_from(content, position)
            position += _ITEM.size + triple_size
            total += size
            end = max(end, offset + size)
            if max(position, end, total) > len(content):
                raise FormatError("is a bundle that is cut short")
            triple = bytes(content[position - triple_size : position])
            spans.append(Span(triple, offset, offset + size))
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    return spans, max(position, end)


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
    output = io.BytesIO()
    size = decompress_into(output.write, memoryview(content)[start:])
    if not output.getvalue().startswith(MAGIC):
        raise FormatError("is a compressed bundle that is damaged")
    return output.getvalue(), start + size


def decompressed_size(content: memoryview) -> int:
    """Return the size that a compressed bundle declares for its content."""
    try:
        version, method = _VERSION_AND_METHOD.unpack_from(content)
        if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
            raise FormatError(
                f"is a bundle of version {version}, compressed by method {method}; upgrade krepro"
            )
        size: int = _COMPRESSED_HEADERS[version].unpack_from(content)[0]
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    if size > MAX_BUNDLE_BYTES:
        raise FormatError(f"is a bundle that expands to more than {MAX_BUNDLE_BYTES >> 30} GiB")
    return size


def decompress_into(write: Callable[[bytes], object], content: memoryview) -> int:
    """Write what the leading compressed bundle holds, in pieces, and return its compressed size."""
    import zstandard

    size = decompressed_size(content)
    version, method = _VERSION_AND_METHOD.unpack_from(content)
    stream = (
        zlib.decompressobj() if method == _ZLIB else zstandard.ZstdDecompressor().decompressobj()
    )
    written = 0
    position = _COMPRESSED_HEADERS[version].size
    with contextlib.suppress(zlib.error, zstandard.ZstdError):
        while not stream.eof and written <= size and position < len(content):
            chunk = content[position : position + _CHUNK_BYTES]
            piece = stream.decompress(chunk)
            write(piece)
            written += len(piece)
            position += len(chunk)
    if not stream.eof or written != size:
        raise FormatError("is a compressed bundle that is damaged")
    return position - len(stream.unused_data)


def _align(size: int) -> int:
    return size + -size % _ALIGNMENT
