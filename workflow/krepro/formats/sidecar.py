"""The gzip'd provenance sidecar that upstream's checking scripts expect beside a packed KDP."""

import struct
import zlib

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no name, no time, no system
_BLOCK = 0xFFFF


def write(text: bytes) -> bytes:
    """Stored blocks only: zlib and zlib-ng deflate differently, and nothing fixes Python's zlib."""
    parts = [_HEADER]
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        is_last = start + _BLOCK >= len(text)
        parts += [struct.pack("<?HH", is_last, len(block), len(block) ^ _BLOCK), block]
    return b"".join([*parts, struct.pack("<II", zlib.crc32(text), len(text))])
