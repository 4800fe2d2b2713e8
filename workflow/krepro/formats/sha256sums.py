"""The format of `sha256sum -c`."""

import re
from collections.abc import Mapping

from krepro.errors import FormatError
from krepro.formats.paths import stays_inside
from krepro.formats.text import decode

DIGEST = re.compile(r"[0-9a-f]{64}")
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](.+)")


def write(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digests[path]}  {path}\n" for path in sorted(digests)).encode()


def read(content: bytes) -> dict[str, str]:
    digests: dict[str, str] = {}
    for number, line in enumerate(decode(content, "line").split("\n"), start=1):
        if line.strip():
            found = _LINE.fullmatch(line)
            if not found or not stays_inside(found[2]) or found[2] in digests:
                raise FormatError(f"line {number} is not a digest and a new path inside the op")
            digests[found[2]] = found[1].lower()
    return digests


def read_merged(content: bytes) -> dict[str, list[str]]:
    """Every digest that a path has. It passes over conflict markers and other broken lines."""
    digests: dict[str, list[str]] = {}
    for found in filter(
        None,
        map(_LINE.fullmatch, content.decode("utf-8-sig", "replace").replace("\r", "").split("\n")),
    ):
        if stays_inside(found[2]) and found[1].lower() not in digests.setdefault(found[2], []):
            digests[found[2]].append(found[1].lower())
    return digests
