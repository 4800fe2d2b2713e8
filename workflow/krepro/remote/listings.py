"""Read the listings on a remote. A listing is the blob that names all the files of a folder.

`gc` deletes a listing before its files. If it is interrupted in between, the next run needs the
listing to find those files, so each listing is saved in krepro's cache before it is deleted.
"""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from krepro.common.cache import Cache
from krepro.common.digests import digest_of
from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.remote.folder_versions import md5s_in
from krepro.storage.files import cache_folder
from krepro.storage.remote import CONNECTIONS, Remote

_SUFFIX = ".dir"
_CACHE_SECTION = "listings"


@dataclass(frozen=True)
class Listing:
    """The content of one listing."""

    files: dict[str, str]  # the MD5 of each file by name; empty if the listing is lost or corrupt
    mentioned_md5s: set[str]  # every MD5 in its text, even if krepro cannot parse that text


def is_listing(md5: str) -> bool:
    """Return whether a blob's name is that of a listing, and not of a file."""
    return md5.endswith(_SUFFIX)


def read_listings(remote: Remote, md5s: Iterable[str]) -> dict[str, Listing]:
    """Download the listings among the given blobs, and return them by MD5."""
    listing_md5s = list(filter(is_listing, md5s))
    listings = {}
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for md5, content in zip(listing_md5s, pool.map(remote.get, listing_md5s), strict=True):
            listings[md5] = _parse(content, md5)
    return listings


def cache_listings(listings: dict[str, Listing]) -> None:
    """Save listings that are about to be deleted, by MD5."""
    cache = Cache(cache_folder())
    for md5, listing in listings.items():
        cache.put(_CACHE_SECTION, digest_of(md5), pointer.listing(listing.files))


def read_cached_listings(md5s: Iterable[str]) -> dict[str, Listing]:
    """Return the listings that an earlier `gc` saved, by MD5. One that was not saved is empty."""
    cache = Cache(cache_folder())
    return {md5: _parse(cache.get(_CACHE_SECTION, digest_of(md5)), md5) for md5 in md5s}


def _parse(content: bytes | None, md5: str) -> Listing:
    if content is None:
        return Listing({}, set())
    files = {}
    if pointer.md5(content) + _SUFFIX == md5:
        with contextlib.suppress(FormatError):
            files = pointer.read_listing(content)
    return Listing(files, md5s_in(content))
