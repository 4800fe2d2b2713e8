"""Clang offload bundles: several targets' code in one file."""

import struct

from krepro.errors import FormatError

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
MOST_ITEMS = 256


def device_objects(content: bytes) -> list[bytes]:
    """The AMDGPU items of a bundle. Anything else is its own single item."""
    if content.startswith(COMPRESSED_MAGIC):
        raise FormatError(
            "is a compressed offload bundle, which hipDNN does not load; "
            "build it with --no-offload-compress"
        )
    if not content.startswith(MAGIC):
        return [content]
    items = []
    total = 0
    try:
        (count,) = struct.unpack_from("<Q", content, len(MAGIC))
        if count > MOST_ITEMS:
            raise FormatError(f"declares {count} bundle items; the limit is {MOST_ITEMS}")
        at = len(MAGIC) + 8
        for _ in range(count):
            offset, size, triple_size = struct.unpack_from("<QQQ", content, at)
            at += 24 + triple_size
            total += size
            if max(at, offset + size, total) > len(content):
                raise FormatError("is a bundle that is cut short")
            if b"-amdgcn-" in content[at - triple_size : at]:
                items.append(content[offset : offset + size])
    except struct.error:
        raise FormatError("is a bundle that is cut short") from None
    return items
