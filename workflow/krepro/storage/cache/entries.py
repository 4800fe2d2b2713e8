"""The value of a cache entry: the last few versions of one result, newest first.

A result's inputs are known only after the work, so they cannot be in its key. An entry therefore
keeps one version for each set of inputs, and switching between branches repeats no work.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import msgpack
import zstandard

from krepro.common.digests import digest_of
from krepro.common.inputs import Inputs, to_json
from krepro.errors import FormatError

MAX_VERSIONS = 8
MAX_CONTENT_BYTES = 64 << 20  # of all of a shared entry's versions together
# The framing, the checksum and compression that does not pay add far less than this to an entry.
MAX_SHARED_BYTES = MAX_CONTENT_BYTES + (1 << 20)


class Version(NamedTuple):
    """One result under a key."""

    variant: str  # a digest of the result's inputs; a new version replaces the one with the same
    content: bytes

    @property
    def is_well_formed(self) -> bool:
        """Whether the fields have their types, which those of a decoded version may not."""
        return type(self.variant) is str and type(self.content) is bytes


def pack(newest: Version, older: Iterable[Version] = ()) -> bytes:
    """Return an entry with the newest version, and with as many older ones as the limits allow."""
    versions = [newest]
    size = len(newest.content)
    for version in older:
        if version.variant != newest.variant:
            size += len(version.content)
            if size > MAX_CONTENT_BYTES or len(versions) == MAX_VERSIONS:
                break
            versions.append(version)
    return zstandard.compress(msgpack.packb(versions), 1)


def unpack(value: bytes, max_bytes: int | None = None) -> list[Version]:
    """Return an entry's versions. Raise FormatError if it is malformed, or expands past `max_bytes`."""
    try:
        if max_bytes and not 0 <= zstandard.frame_content_size(value) <= max_bytes:
            raise FormatError("is too large")
        pairs = msgpack.unpackb(zstandard.decompress(value), max_array_len=MAX_VERSIONS)
        versions = [Version(*pair) for pair in pairs]
    except (zstandard.ZstdError, ValueError, TypeError) as error:
        raise FormatError("is no cache entry") from error
    if not all(version.is_well_formed for version in versions):
        raise FormatError("is no cache entry")
    return versions


@functools.lru_cache(maxsize=256)  # The objects of an op mostly have the same inputs.
def variant_of(inputs: Inputs) -> str:
    """Return the `Version.variant` of a result with these inputs."""
    return digest_of(to_json(inputs))
