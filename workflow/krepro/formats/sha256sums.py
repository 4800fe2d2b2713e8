"""Read and write the lists of digests that `sha256sum -c` checks."""

import re
from collections.abc import Mapping

from krepro.errors import FormatError
from krepro.formats.paths import stays_inside
from krepro.formats.text import decode

DIGEST = re.compile(r"[0-9a-f]{64}")
_LINE = re.compile(r"(?P<digest>[0-9a-fA-F]{64}) [ *](?P<path>.+)")


def write(digests: Mapping[str, str]) -> bytes:
    """Return a line for each path with its digest, sorted by path."""
    return "".join(f"{digests[path]}  {path}\n" for path in sorted(digests)).encode()


def read(content: bytes) -> dict[str, str]:
    """Return the digest of each path. A malformed line, or a repeated path, is an error."""
    digests: dict[str, str] = {}
    for number, line in enumerate(decode(content, "line").split("\n"), start=1):
        if not line.strip():
            continue
        match = _LINE.fullmatch(line)
        if not match or not stays_inside(match["path"]) or match["path"] in digests:
            raise FormatError(f"line {number} is not a digest and a new path inside the op")
        digests[match["path"]] = match["digest"].lower()
    return digests


def read_merged(content: bytes) -> dict[str, list[str]]:
    """Return every digest listed for each path, skipping conflict markers and broken lines."""
    digests_by_path: dict[str, list[str]] = {}
    text = content.decode("utf-8-sig", "replace").replace("\r", "")
    for line in text.split("\n"):
        match = _LINE.fullmatch(line)
        if not match or not stays_inside(match["path"]):
            continue
        digests = digests_by_path.setdefault(match["path"], [])
        digest = match["digest"].lower()
        if digest not in digests:
            digests.append(digest)
    return digests_by_path
