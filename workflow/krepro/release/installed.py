"""Compare an installed tree with a release that has been verified."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import json_text
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, Severity
from krepro.model.repairs import Advice
from krepro.release import layout
from krepro.release.regular_files import open_regular
from krepro.release.verify import Verified
from krepro.shards import receipts
from krepro.storage.files import list_files

_MOST_FINDINGS = 100  # of one code
_STAMP = f"{shard_layout.PROVIDER}/{shard_layout.STAMP}"
_UNPACK_AGAIN = Advice("unpack the release's tarball for that architecture again")
_REMOVE = Advice(
    "remove the files that are no part of the release, or if they are another packer's, add --shared"
)


@dataclass
class Installed:
    """The result of comparing an installed tree with a release."""

    arches: list[str] = field(default_factory=list)  # those that were compared
    findings: list[Finding] = field(default_factory=list)


def check_installed(
    verified: Verified, prefix: Path, *, needs_all: bool, is_shared: bool
) -> Installed:
    """Compare the shards under `prefix` with those of the verified architectures.

    Without `needs_all`, an architecture that has no file there counts as not installed. With
    `is_shared`, other packers install there too, so an extra file is only a warning.
    """
    if not prefix.is_dir():
        raise KreproError(f"{prefix}: is not a folder; name the prefix that was installed into")
    content = shard_layout.loader_root(prefix).parent
    present = _list_places(content, verified)
    result = Installed()
    expected: dict[str, str] = {}
    for arch, statement in verified.statements.items():
        has_shard = os.path.lexists(content / shard_layout.PROVIDER / arch)
        if needs_all or has_shard or not present.isdisjoint(statement.files):
            result.arches.append(arch)
            expected |= statement.files
            expected |= {
                place: digest for place, digest in statement.sidecars.items() if place in present
            }
    if not result.arches:
        message = "has the shard of no architecture of the release"
        advice = Advice("name the prefix that the tarballs were unpacked in")
        result.findings.append(Finding(Code.RELEASE_MISSING, prefix.as_posix(), message, advice))
        return result

    missing = sorted(expected.keys() - present)
    changed = [
        place
        for place in sorted(expected.keys() & present)
        if not _is_intact(content / place, expected[place], verified.sizes.get(place))
    ]
    extra = [
        place
        for place in sorted(present - expected.keys())
        if not _is_exempt(content, place, verified)
    ]
    result.findings += _findings(Code.RELEASE_MISSING, content, missing, "does not exist")
    result.findings += _findings(Code.RELEASE_CHANGED, content, changed, "differs from the release")
    for finding in _findings(Code.RELEASE_EXTRA, content, extra, "is no part of the release"):
        if is_shared:
            advice = Advice("let its own packer check it")
            result.findings.append(replace(finding, repair=advice, severity=Severity.WARNING))
        else:
            result.findings.append(replace(finding, repair=_REMOVE))
    return result


def _list_places(content: Path, verified: Verified) -> set[str]:
    """Return the places of all files in the loader's root, and beside the archives outside it."""
    folders = {shard_layout.PROVIDER}
    for statement in verified.statements.values():
        for place in statement.files:
            if not place.startswith(f"{shard_layout.PROVIDER}/"):
                folders.add(posixpath.dirname(place))
    return {place for folder in folders for place in list_files(content / folder, f"{folder}/")}


def _is_exempt(content: Path, place: str, verified: Verified) -> bool:
    """Return whether a file is krepro's own bookkeeping, or in a shard that was not asked for."""
    if not place.startswith(f"{shard_layout.PROVIDER}/"):
        return False
    arch, _, path = place.removeprefix(f"{shard_layout.PROVIDER}/").partition("/")
    is_receipt = bool(layout.ARCH.fullmatch(arch)) and "/" not in path and receipts.is_receipt(path)
    if place == _STAMP or is_receipt:
        return not (content / place).is_symlink()  # A link could lead to a folder of descriptors.
    return arch in verified.left_out


def _is_intact(path: Path, sha256: str, size: int | None) -> bool:
    """Return whether a path is a regular file with this digest. Only a sidecar has no known size."""
    try:
        with open_regular(path) as file:
            found = os.fstat(file.fileno()).st_size
            is_plausible = found <= json_text.MAX_DOCUMENT_BYTES if size is None else found == size
            return is_plausible and hashlib.file_digest(file, "sha256").hexdigest() == sha256
    except FormatError:
        return False


def _findings(code: Code, content: Path, places: list[str], message: str) -> Iterator[Finding]:
    for number, place in enumerate(places[:_MOST_FINDINGS], start=1):
        if number == _MOST_FINDINGS < len(places):
            message += f"; the same holds for {len(places) - number:,} more files"
        yield Finding(code, (content / place).as_posix(), message, _UNPACK_AGAIN)
