"""Read from an SBOM what `krepro verify` compares with the tarball. This needs no library.

Each component has a line of its own and is parsed alone, as a whole SBOM would take too much memory.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.release.results import Check, Result

MAX_BYTES = 1 << 30
MAX_PART_BYTES = 16 << 20  # of one component, and of all that comes before the first
MAX_ENTRIES = 500_000
ENTRY = "krepro:entry"
CHECK_PREFIX = "krepro:check:"
_LIST_START, _END = b'\n  "components": [\n', b"  ]\n}\n"
_NOT_AS_WRITTEN = "is not laid out as `krepro release` writes it"
_RESULTS = {
    (CHECK_PREFIX + check, result.value): (check, result) for check in Check for result in Result
}


@dataclass
class Sbom:
    """The claims of one SBOM."""

    commit: str
    tarball_sha256: str
    # The SHA-256 of each object, by its archive's place and then by its key.
    archives: dict[str, dict[str, str]] = field(default_factory=dict)
    # The checks that an object did not simply pass, by the object's path.
    exceptions: dict[str, list[tuple[Check, Result]]] = field(default_factory=dict)


def read(file: IO[bytes]) -> Sbom:
    """Parse an SBOM that `krepro release` wrote, from the start of a file."""
    tarball = member(_read_head(file).get("metadata"), "component", dict)
    sbom = Sbom(member(tarball, "version", str), _sha256_of(tarball))
    entries = 0
    for component in _read_components(file):
        path = member(component, "bom-ref", str)
        try:
            entries += sum(item["name"] == ENTRY for item in component["properties"])
            if entries > MAX_ENTRIES:
                raise FormatError(f"lists more than {MAX_ENTRIES:,} entries")
            _add_object(sbom, path, component)
        except (KeyError, TypeError, AttributeError):
            raise FormatError(f"has a malformed property for {path}") from None
    return sbom


def count_exceptions(
    exceptions: dict[str, list[tuple[Check, Result]]],
) -> dict[str, dict[str, int]]:
    """Return how many objects have each result of each check."""
    counts: dict[str, dict[str, int]] = {}
    found = Counter(pair for pairs in exceptions.values() for pair in pairs)
    for check in Check:
        others = {result.value: found[check, result] for result in Result if found[check, result]}
        counts[check.value] = {
            Result.PASSED.value: len(exceptions) - sum(others.values()),
            **others,
        }
    return counts


def _read_head(file: IO[bytes]) -> Json:
    """Return the document without its components, and leave the file at the first of them."""
    file.seek(0)
    head, start, _ = file.read(MAX_PART_BYTES).partition(_LIST_START)
    if not start:
        raise FormatError(f"has no list of objects, or over {MAX_PART_BYTES >> 20} MiB of metadata")
    file.seek(len(head + start))
    return json_text.read_untrusted_object(head + start + _END)


def _read_components(file: IO[bytes]) -> Iterator[Json]:
    """Yield the component on each line, and then require the end of the document."""
    has_more = True
    while has_more:
        line = file.readline(MAX_PART_BYTES)
        if not (line.startswith(b"    {") and line.endswith((b"},\n", b"}\n"))):
            raise FormatError(
                f"{_NOT_AS_WRITTEN}, or has a line of over {MAX_PART_BYTES >> 20} MiB"
            )
        has_more = line.endswith(b",\n")
        yield json_text.read_untrusted_object(line.removesuffix(b",\n"))
    if file.read(len(_END) + 1) != _END:
        raise FormatError(_NOT_AS_WRITTEN)


def _add_object(sbom: Sbom, path: str, component: Json) -> None:
    digest = _sha256_of(component)
    results = []
    has_entry = False
    for item in component["properties"]:
        name = item["name"]
        if name == ENTRY:
            stem, _, key = item["value"].partition(".kpack#")
            entries = sbom.archives.setdefault(f"{stem}.kpack", {})
            if key in entries:
                raise FormatError(f"lists the entry {key} twice")
            entries[key] = digest
            has_entry = True
        elif name.startswith(CHECK_PREFIX):
            results.append(_RESULTS[name, item["value"]])
    has_each_check = len(results) == len(dict(results)) == len(Check)
    if path in sbom.exceptions or not (has_entry and has_each_check):
        raise FormatError(f"does not list {path} once, with its entry and its checks")
    sbom.exceptions[path] = [pair for pair in results if pair[1] is not Result.PASSED]


def _sha256_of(component: Json) -> str:
    hashes = member(component, "hashes", list)
    if len(hashes) != 1 or member(hashes[0], "alg", str) != "SHA-256":
        raise FormatError("lacks a valid 'hashes'")
    digest: str = member(hashes[0], "content", str)
    return digest
