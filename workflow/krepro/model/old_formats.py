"""Converts what earlier releases stored into today's records.

This is the only module that knows how lock versions differ. `upgrade_lock` converts an old lock as
it is read. A version 1 lock lacks some facts that no conversion can supply, so the functions below
`upgrade_lock` compare such a lock only on the facts that it has.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import sha256, source_digest
from krepro.common.inputs import Change, Event, Gap, Inputs, files_of
from krepro.common.kernel import Kernel
from krepro.common.libraries import covered_parts
from krepro.common.quirks import Quirk, Quirks
from krepro.errors import FormatError
from krepro.formats import sha256sums, text
from krepro.formats.json_text import member
from krepro.model.lock import VERSION, BuiltObject, Lock, recorded_settings
from krepro.producers import is_imported

QUIRKS_BY_LOCK_VERSION: dict[int, Quirks] = {
    1: frozenset(Quirk),
    2: frozenset(Quirk) - {Quirk.FIRST_LAUNCHER_ONLY},
}


def lock_version(document: Json) -> int:
    """Return the version by whose rules a stored lock is checked.

    A lock with seals counts as version 2 at least, so that editing its version cannot switch the
    check of the seals off.
    """
    oldest = 2 if "seal" in document else 1
    return max(member(document, "lock_version", int), oldest)


def has_seals(version: int) -> bool:
    """Return whether locks of this version seal their entries."""
    return version >= 2


def recorded_op_path(document: Json) -> str | None:
    """Return the op's path from a stored lock, or None for version 1, which does not record it."""
    return member(document, "op_path", str) if lock_version(document) >= 2 else None


def upgrade_lock(document: Json) -> Json:
    """Return a stored lock's document in today's layout. The seals are left as they are."""
    version = lock_version(document)
    if version >= VERSION:
        return document
    upgraded = document | {"settings": recorded_settings(member(document, "settings", dict))}
    if version == 1:
        upgraded = _move_inputs_into_entries(upgraded)
        upgraded.pop("op_path", None)
    if is_imported(member(document, "producer", str)):
        return upgraded

    marks: Json = {"quirks": sorted(quirk.value for quirk in QUIRKS_BY_LOCK_VERSION[version])}
    if version == 1:
        marks["gap"] = Gap.UNOBSERVED.value
    entries = member(upgraded, "objects", dict)
    upgraded["objects"] = {name: entry | marks for name, entry in entries.items()}
    return upgraded


def _move_inputs_into_entries(document: Json) -> Json:
    """Return a version 1 lock in which each entry holds its own inputs, with their digests.

    Version 1 lists the inputs of all objects together, and an entry may name a subset of them.
    """
    all_inputs = member(document, "inputs", dict)
    entries = member(document, "objects", dict)
    if not any("inputs" in entry for entry in entries.values()):
        return document
    upgraded = {}
    for name, entry in entries.items():
        paths = member(entry, "inputs", list) if "inputs" in entry else list(all_inputs)
        if not all(isinstance(path, str) and path in all_inputs for path in paths):
            raise FormatError(f"gives {name!r} an input that it does not list")
        upgraded[name] = entry | {"inputs": {path: all_inputs[path] for path in paths}}
    return document | {"inputs": {}, "objects": upgraded}


def needs_upgrade(lock: Lock | None) -> bool:
    """Return whether an earlier release wrote the lock, so that a regeneration will rewrite it."""
    return lock is not None and lock.version < VERSION


def is_upgrade(before: Lock, after: Lock) -> bool:
    """Return whether the second lock is of a later format version than the first."""
    return before.version < after.version


def records_launches(lock: Lock) -> bool:
    """Return whether a lock records launches. If it does not, their absence is no change."""
    return lock.version >= 2


def records_features(lock: Lock) -> bool:
    """Return whether a lock records the xnack and sramecc settings that its objects need."""
    return lock.version >= 2


def recorded_agprs(kernel: Kernel) -> int | None:
    """Return the AGPRs of a kernel from a lock, or None for version 1, which does not record them."""
    return None if _is_from_version_1(kernel) else kernel.agprs


def verified_by_manifest(lock: Lock, write_manifest: Callable[[], bytes]) -> Lock:
    """Return a lock, marked as altered if it has no seals and does not match its manifest's digest.

    `write_manifest` writes the manifest again from the lock's entries.
    """
    if has_seals(lock.version):
        return lock
    try:
        content = write_manifest()
    except (IndexError, AttributeError):  # An edited entry may not fit the op's declarations.
        content = b""
    if sha256(content) == lock.manifest_sha256:
        return lock
    return replace(lock, is_altered=True, altered_objects=frozenset(lock.objects))


def confirmed_changes(
    lock: Lock, inputs: Inputs, changes: list[Change], digest_of_file: Callable[[str], str | None]
) -> list[Change]:
    """Return the changes of inputs that count by the rules under which the lock was written.

    Version 1 converts CRLF to LF in more files than later versions do, and records a folder as an
    absent file.
    """
    if lock.version >= 2 or not changes:
        return changes
    recorded = files_of(inputs)
    events = {change.path: change.event for change in changes}
    confirmed = []
    for path in sorted({item.path for item in inputs}):
        if digest_of_file(path) != recorded.get(path):
            confirmed.append(Change(path, events.get(path, Event.CHANGED)))
    return confirmed


def comparable_kernels(before: Kernel, after: Kernel) -> tuple[Kernel, Kernel]:
    """Return two kernels without the fields that the lock of either one did not record."""
    if _is_from_version_1(before) or _is_from_version_1(after):
        return _as_in_version_1(before), _as_in_version_1(after)
    return before, after


def comparable_with_object(
    lock: Lock, built: BuiltObject, kernels: Iterable[Kernel]
) -> set[Kernel]:
    """Return kernels with only the fields in which a lock and its stored object must agree.

    Version 1 took LDS and scratch from the metadata note, and not from the kernel descriptor.
    Before version 3 no dynamic stack was recorded, and a later lock takes over the entry of an
    object that was not compiled again.
    """
    if lock.version < 3 or built.quirks or not lock.has_source_of(built):
        kernels = [replace(kernel, has_dynamic_stack=False) for kernel in kernels]
    if lock.version >= 2:
        return set(kernels)
    return {replace(_as_in_version_1(kernel), lds_bytes=0, scratch_bytes=0) for kernel in kernels}


def _is_from_version_1(kernel: Kernel) -> bool:
    """Return whether a kernel lacks its largest block size, which every later version records."""
    return not kernel.most_threads


def _as_in_version_1(kernel: Kernel) -> Kernel:
    """Return a kernel as version 1 recorded it: no AGPRs, and the largest block if none is fixed."""
    block = kernel.block or (kernel.most_threads, 1, 1)
    return replace(kernel, block=block, most_threads=0, agprs=0)


def old_text_as_utf8(content: bytes) -> bytes:
    """Return a text file of an old commit in UTF-8.

    krepro 0.1.0 read any file that was neither UTF-8 nor UTF-16 as Windows-1252.
    """
    try:
        content.decode(text.encoding_of(content))
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace").encode()
    return content


def old_library_digest(library: Path) -> str:
    """Return a library's digest as locks of versions 1 and 2 record it.

    That digest ignores line endings, linked folders, and the LLVM that a shared library loads.
    """
    if library.is_file():
        return sha256(library.read_bytes())
    digests = {}
    for part in covered_parts(str(library)):
        for folder, subfolders, files in os.walk(part):
            links = [name for name in subfolders if Path(folder, name).is_symlink()]
            for name in (*files, *links):
                path = Path(folder, name)
                relative = path.relative_to(library)
                if {"__pycache__", ".git"}.isdisjoint(relative.parts):
                    content = path.read_bytes() if os.path.isfile(path) else b""
                    digests[relative.as_posix()] = source_digest(content)
    return sha256(sha256sums.write(digests))
