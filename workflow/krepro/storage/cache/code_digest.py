"""Compute the digest of krepro's own code, so that two releases never share a cached result."""

import functools

from krepro import bundled
from krepro.common.digests import digest_of, source_digest


@functools.cache
def code_digest(*packages: str) -> str:
    """Return a digest of the Python and C in some of krepro's folders, wherever it is installed."""
    digests = {}
    for package in packages:
        for path in (bundled.PACKAGE / package).rglob("*"):
            if path.suffix in (".py", ".c", ".h"):
                name = path.relative_to(bundled.PACKAGE).as_posix()
                digests[name] = source_digest(path.read_bytes())
    return digest_of(digests)
