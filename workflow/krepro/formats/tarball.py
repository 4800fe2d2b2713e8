"""Write and read the tarballs of a release: one zstd frame around a tar of regular files.

The same files always give the same bytes, and the reader accepts no other bytes. So no link, device,
sparse file or extended header can make `tar` unpack something that the reader did not see. Python's
`tarfile` cannot do this: its headers differ between versions, and it skips what it does not know.

Specification: the ustar and pax formats of POSIX.1-2017's `pax`, and RFC 8878 (zstd).
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import zstandard

from krepro.errors import FormatError
from krepro.formats.kpack import Sliceable
from krepro.formats.paths import MAX_PATH_LENGTH, stays_inside

MAGIC = b"\x28\xb5\x2f\xfd"
MAX_MEMBERS = 500_000
MAX_MEMBER_BYTES = (8 << 30) - 1  # the most that a header's eleven octal digits can say
MAX_UNPACKED_BYTES = 16 << 30
MAX_WINDOW_BYTES = 8 << 20
# What has been unpacked may be this much larger than what has been read.
MAX_EXPANSION, FREE_BYTES = 256, 256 << 20

_LEVEL = 9
_BLOCK_BYTES = 512
_NAME_BYTES = 100
_HEADER = struct.Struct("100s8s8s8s12s12s8sc100s8s64s8s8s167x")
_CHECKSUM = slice(148, 156)
_REGULAR, _EXTENDED = b"0", b"x"
_USTAR = b"ustar\x0000"  # the magic and the version
_END = bytes(2 * _BLOCK_BYTES)
_READ_BYTES = 1 << 20
_FEED_BYTES = 2 << 10  # zstd expands this to 64 MiB at most


class Member(NamedTuple):
    """A file of a tarball. Its chunks can be read only until the next member is asked for."""

    name: str
    size: int
    chunks: Iterator[bytes]


def write(members: Iterable[tuple[str, Sliceable]], time: int) -> Iterator[bytes]:
    """Yield the pieces of a tarball. The members must be sorted by name, and all get this time."""
    compressor = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True).compressobj()
    for name, content in members:
        if len(content) > MAX_MEMBER_BYTES:
            raise FormatError(f"{name}: is 8 GiB or larger; release fewer ops together")
        yield compressor.compress(_headers(name, len(content), time))
        for start in range(0, len(content), _READ_BYTES):
            yield compressor.compress(content[start : start + _READ_BYTES])
        yield compressor.compress(_padding(len(content)))
    yield compressor.compress(_END) + compressor.flush()


def read(read_bytes: Callable[[int], bytes]) -> Iterator[Member]:
    """Yield each member of the tarball that `read_bytes` gives, and then read that to its end.

    Raise FormatError at the first byte that `write` would not have written, and past a limit.
    """
    stream = _Stream(_decompress(read_bytes))
    previous = ""
    for _ in range(MAX_MEMBERS + 1):
        block = stream.take(_BLOCK_BYTES)
        if not any(block):
            if any(stream.take(_BLOCK_BYTES)) or not stream.is_at_end():
                raise FormatError("has data after its last file")
            return
        name, size = _read_headers(block, stream)
        if name <= previous:
            raise FormatError(f"has {name} twice, or out of order")
        previous = name
        chunks = stream.chunks(size)
        yield Member(name, size, chunks)
        for _ in chunks:
            pass
        if any(stream.take(len(_padding(size)))):
            raise FormatError(f"has data in the padding after {name}")
    raise FormatError(f"has more than {MAX_MEMBERS:,} files")


def _headers(name: str, size: int, time: int) -> bytes:
    """Return a file's header, after an extended header if the name does not fit in it."""
    encoded = name.encode()
    header = _header(name.encode("ascii", "replace"), size, time, _REGULAR)
    if name.isascii() and len(encoded) <= _NAME_BYTES:
        return header
    text = b" path=" + encoded + b"\n"
    length = len(text) + len(str(len(text) + len(str(len(text)))))  # It counts its own digits.
    record = b"%d%s" % (length, text)
    return _header(b"PaxHeader", length, time, _EXTENDED) + record + _padding(length) + header


def _header(name: bytes, size: int, time: int, kind: bytes) -> bytes:
    zero = b"0000000"
    numbers = (b"0000644", zero, zero, b"%011o" % size, b"%011o" % time)
    block = bytearray(_HEADER.pack(name, *numbers, b" " * 8, kind, b"", _USTAR, b"", zero, zero))
    block[_CHECKSUM] = b"%06o\0 " % sum(block)
    return bytes(block)


def _padding(size: int) -> bytes:
    return bytes(-size % _BLOCK_BYTES)


def _read_headers(block: bytes, stream: "_Stream") -> tuple[str, int]:
    """Return the name and the size of the file whose headers start with this block."""
    headers = block
    encoded, size, time, kind = _fields(block)
    if kind == _EXTENDED and size <= 8 * MAX_PATH_LENGTH:
        record = stream.take(size + len(_padding(size)))
        encoded = record[:size].partition(b" path=")[2].removesuffix(b"\n")
        block = stream.take(_BLOCK_BYTES)
        headers += record + block
        _, size, _, kind = _fields(block)
    name = encoded.decode(errors="replace")
    if kind != _REGULAR:
        raise FormatError(f"has {name!r}, which is not a regular file")
    if not stays_inside(name):
        raise FormatError(
            f"has {name!r}, which is not a path below the folder that it is unpacked in"
        )
    if size > MAX_MEMBER_BYTES or headers != _headers(name, size, time):
        raise FormatError(f"has a header for {name} that `krepro release` does not write")
    return name, size


def _fields(block: bytes) -> tuple[bytes, int, int, bytes]:
    """Return the name, the size, the time and the kind in a header."""
    name, _, _, _, size, time, _, kind, *_ = _HEADER.unpack(block)
    numbers = [number.rstrip(b"\0") for number in (size, time)]
    if not all(number and not number.strip(b"01234567") for number in numbers):
        raise FormatError("holds no tar file, or a damaged one")
    return name.rstrip(b"\0"), int(numbers[0], 8), int(numbers[1], 8), kind


def _decompress(read_bytes: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yield the content of a file that is exactly one zstd frame, in pieces that are not empty."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW_BYTES).decompressobj()
    packed = unpacked = 0
    while chunk := read_bytes(_READ_BYTES):
        for start in range(0, len(chunk), _FEED_BYTES):
            if decompressor.eof:
                raise FormatError("has data after its zstd frame")
            feed = chunk[start : start + _FEED_BYTES]
            try:
                piece = decompressor.decompress(feed)
            except zstandard.ZstdError as error:
                cause = str(error).rpartition(": ")[2].lower()
                raise FormatError(f"cannot be decompressed ({cause})") from None
            packed += len(feed)
            unpacked += len(piece)
            _require_within_limits(packed, unpacked)
            if piece:
                yield piece
    if not decompressor.eof:
        raise FormatError("is cut short")
    if decompressor.unused_data:
        raise FormatError("has data after its zstd frame")


def _require_within_limits(packed: int, unpacked: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, FREE_BYTES + MAX_EXPANSION * packed)
    if unpacked > limit:
        raise FormatError(f"expands to more than {limit >> 20:,} MiB, the limit for its size")
    # A frame may hold any number of empty blocks, which would take long to read.
    if packed > unpacked + unpacked // 100 + _READ_BYTES:
        raise FormatError("is much larger than what it holds")


class _Stream:
    """A reader that cuts a series of pieces anew."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece = b""
        self._position = 0

    def is_at_end(self) -> bool:
        if self._position == len(self._piece):
            self._piece, self._position = next(self._pieces, b""), 0
        return not self._piece

    def chunks(self, size: int) -> Iterator[bytes]:
        """Yield exactly the next `size` bytes."""
        while size:
            if self.is_at_end():
                raise FormatError("is cut short")
            chunk = self._piece[self._position : self._position + size]
            self._position += len(chunk)
            size -= len(chunk)
            yield chunk

    def take(self, size: int) -> bytes:
        return b"".join(self.chunks(size))
