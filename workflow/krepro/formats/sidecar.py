"""Write the gzipped provenance file that upstream's checking scripts expect beside a packed KDP.

Specification: RFC 1952 (gzip), and section 3.2.4 of RFC 1951 (deflate's uncompressed blocks).
"""

import struct
import zlib

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no file name, no timestamp, unknown OS
_MAX_BLOCK_BYTES = 0xFFFF


def write(text: bytes) -> bytes:
    """Return `text` as a gzip file that has only uncompressed blocks.

    Compressed bytes would not be reproducible: zlib and zlib-ng deflate differently, and nothing
    pins the library that Python uses.
    """
    parts = [_HEADER]
    for start in range(0, len(text), _MAX_BLOCK_BYTES):
        block = text[start : start + _MAX_BLOCK_BYTES]
        is_last = start + _MAX_BLOCK_BYTES >= len(text)
        parts += [struct.pack("<?HH", is_last, len(block), len(block) ^ 0xFFFF), block]
    return b"".join([*parts, struct.pack("<II", zlib.crc32(text), len(text))])
