"""Check that a folder's lock, digests and pointer exist, and agree with one another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from krepro.errors import FormatError
from krepro.formats import pointer, sha256sums
from krepro.formats.pointer import Pointer
from krepro.formats.text import has_conflict_markers
from krepro.model import manifest, old_formats
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.repairs import regenerate
from krepro.model.workspace import Workspace

Content = TypeVar("Content")


@dataclass(frozen=True)
class Records:
    """The readable records of a folder, and the findings about all three."""

    lock: Lock | None
    pointer: Pointer | None  # None unless it agrees with the lock
    findings: list[Finding]


def check_records(workspace: Workspace, folder: Folder) -> Records:
    """Read a folder's three records, and report any that is missing, broken or inconsistent."""
    findings = []

    def report(code: Code, path: str, message: str) -> None:
        findings.append(Finding(code, path, message, regenerate(folder)))

    def load(path: str, parse: Callable[[bytes], Content]) -> Content | None:
        content = workspace.read(path)
        if content is None:
            report(Code.RECORD_MISSING, path, "does not exist")
        elif has_conflict_markers(content):
            report(Code.MERGE_CONFLICT, path, "holds merge conflict markers")
        elif path == folder.digests and _is_union_of_two_branches(content):
            report(Code.MERGE_CONFLICT, path, "holds the digests of two branches")
        else:
            try:
                return parse(content)
            except FormatError as error:
                report(Code.RECORD_UNREADABLE, path, str(error))
        return None

    if not any((workspace.root / path).exists() for path in folder.records):
        report(Code.NEVER_BUILT, folder.path, "has not been built")
        return Records(None, None, findings)
    lock = load(folder.lock, lambda _: _read_verified_lock(workspace, folder))
    digests = load(folder.digests, sha256sums.read)
    tracked = load(folder.pointer, pointer.read)
    if lock is None:
        return Records(None, None, findings)

    if lock.is_altered:
        message = "is not as krepro wrote it: a merge or an edit has changed it"
        report(Code.RECORD_ALTERED, folder.lock, message)
    if digests is not None:
        expected = {f"{folder.target}/{file}": digest for file, digest in lock.digests().items()}
        if differing := expected.items() ^ digests.items():
            path, _ = min(differing)
            report(Code.RECORD_MISMATCH, folder.digests, f"disagrees with the lock about {path}")
    if tracked and (tracked.path != folder.target or tracked.contents != lock.contents):
        findings.append(pointer_mismatch(folder))
        tracked = None
    return Records(lock, tracked, findings)


def pointer_mismatch(folder: Folder) -> Finding:
    """Return the finding for a pointer that does not describe the folder's recorded files."""
    message = "points at other files than the digests name"
    return Finding(Code.RECORD_MISMATCH, folder.pointer, message, regenerate(folder))


def _read_verified_lock(workspace: Workspace, folder: Folder) -> Lock | None:
    """Return a folder's lock, marked as altered if it is not as krepro wrote it."""
    lock = workspace.lock(folder)
    op = workspace.ops[folder.op_path]
    if lock is None or lock.op != op.name or lock.contract_sha256 != op.contract_sha256:
        return lock  # A missing or stale lock is reported in any case.
    return old_formats.verified_by_manifest(
        lock, lambda: manifest.write(op, folder.target, lock.recipe, lock.objects)
    )


def _is_union_of_two_branches(digests_text: bytes) -> bool:
    """Return whether a merge has left the lines of both branches in a digests file.

    The manifest changes whenever an object does, so such a file always lists the manifest twice.
    """
    if digests_text.count(b"/manifest.json") < 2:
        return False
    return any(len(digests) > 1 for digests in sha256sums.read_merged(digests_text).values())
