"""Bundles: shared entries that repeat the results of several keys, so that one request gets them all.

A bundle's key is the digest of its members' keys. It is only a shortcut: each result also has an
entry of its own, which is looked up if the bundle is missing or its copy does not apply.
"""

from collections.abc import Iterable, Mapping

import msgpack

from krepro.common.digests import digest_of
from krepro.errors import FormatError
from krepro.storage.cache.entries import Version

_MIN_MEMBERS = 4
_MAX_MEAN_MEMBERS = 32


def split(keys: Iterable[str]) -> dict[str, list[str]]:
    """Return the members of each bundle of a group of keys, by the bundle's key.

    A key's own digits choose its bundle, so a new key usually leaves the other bundles as they are.
    """
    distinct = sorted(set(keys))
    count = 1
    while len(distinct) > count * _MAX_MEAN_MEMBERS:
        count *= 2
    parts: dict[int, list[str]] = {}
    for key in distinct:
        parts.setdefault(int(key[:8], 16) % count, []).append(key)
    return {digest_of(part): part for part in parts.values() if len(part) >= _MIN_MEMBERS}


def pack(members: Mapping[str, Version]) -> Version:
    """Return the version of a bundle that holds these results."""
    variant = digest_of(sorted({version.variant for version in members.values()}))
    return Version(variant, msgpack.packb(members))


def unpack(bundle: Version) -> dict[str, Version]:
    """Return the results in one version of a bundle. Raise FormatError if it is malformed."""
    try:
        pairs = msgpack.unpackb(bundle.content, max_array_len=2, max_map_len=1 << 12)
        members = {key: Version(*pair) for key, pair in pairs.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise FormatError("is no bundle") from error
    if not all(version.is_well_formed for version in members.values()):
        raise FormatError("is no bundle")
    return members
