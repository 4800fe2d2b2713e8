"""The gzip'd provenance sidecar that upstream's checking scripts expect beside a packed KDP."""

import struct
import zlib

from krepro.errors import FormatError
from krepro.formats import json_text
from krepro.formats.json_text import Json

LARGEST_INFLATED = 64 << 20
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no name, no time, no system
_BLOCK = 0xFFFF


def write(document: Json) -> bytes:
    """Stored blocks only: zlib and zlib-ng deflate differently, and no lock pins Python's zlib."""
    text = json_text.compact(document, sort_keys=True)
    parts = [_HEADER]
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        is_last = start + _BLOCK >= len(text)
        parts += [struct.pack("<?HH", is_last, len(block), len(block) ^ _BLOCK), block]
    return b"".join([*parts, struct.pack("<II", zlib.crc32(text), len(text))])


def read(content: bytes) -> Json:
    stream = zlib.decompressobj(wbits=31)
    try:
        text = stream.decompress(content, LARGEST_INFLATED)
    except zlib.error as error:
        raise FormatError(f"is not valid gzip: {error}") from None
    if not stream.eof or stream.unused_data:
        raise FormatError(f"is not one whole gzip member within {LARGEST_INFLATED >> 20} MiB")
    return json_text.read_object(text)
