"""Do a folder's three files in git exist, and agree with one another?"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import pointer, sha256sums
from krepro.formats.pointer import Pointer
from krepro.formats.text import has_conflict_markers
from krepro.model import manifest
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.workspace import Workspace

Parsed = TypeVar("Parsed")


@dataclass
class Records:
    lock: Lock | None = None
    pointer: Pointer | None = None  # only if it agrees with the lock
    findings: list[Finding] = field(default_factory=list)


def check_records(workspace: Workspace, folder: Folder) -> Records:
    records = Records()

    def report(code: str, path: str, message: str) -> None:
        records.findings.append(Finding(code, path, message, folder.regen_command))

    def load(path: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        content = workspace.read(path)
        if content is None:
            report("record-missing", path, "does not exist")
        elif has_conflict_markers(content):
            report("merge-conflict", path, "holds merge conflict markers")
        elif path == folder.digests and _has_both_sides(content):
            report("merge-conflict", path, "holds the digests of two branches")
        else:
            try:
                return parse(content)
            except FormatError as error:
                report("record-unreadable", path, str(error))
        return None

    if not any(
        (workspace.root / path).exists() for path in (folder.lock, folder.pointer, folder.digests)
    ):
        report("never-built", folder.path, "has not been built")
        return records
    records.lock = lock = load(folder.lock, lambda _: _checked_lock(workspace, folder))
    digests = load(folder.digests, sha256sums.read)
    found = load(folder.pointer, pointer.read)
    if lock and lock.is_altered:
        message = "is not as krepro wrote it: a merge or an edit has changed it"
        report("record-altered", folder.lock, message)
    if lock and digests is not None:
        expected = {f"{folder.target}/{file}": digest for file, digest in lock.digests().items()}
        differing = sorted({path for path, _ in expected.items() ^ digests.items()})
        if differing:
            report(
                "digests-mismatch", folder.digests, f"disagrees with the lock about {differing[0]}"
            )
    if lock and found:
        if (found.path, found.contents) == (folder.target, lock.contents):
            records.pointer = found
        else:
            report(
                "pointer-mismatch", folder.pointer, "points at other files than the digests name"
            )
    return records


def _checked_lock(workspace: Workspace, folder: Folder) -> Lock | None:
    """A version 1 lock has no seals. The digest of the manifest, made again from it, stands in."""
    lock, op = workspace.record(folder), workspace.ops[folder.op_path]
    if lock is None or lock.version > 1:
        return lock
    if (lock.op, lock.declarations_sha256) != (op.name, op.declarations_sha256):
        return lock  # it is stale in any case
    try:
        content = manifest.write(op, folder.target, lock.recipe, lock.objects)
    except (IndexError, AttributeError):
        content = b""
    if sha256(content) == lock.manifest_sha256:
        return lock
    return replace(lock, is_altered=True, altered_objects=frozenset(lock.objects))


def _has_both_sides(content: bytes) -> bool:
    """The manifest differs whenever the objects do, so both sides have changed its line."""
    return content.count(b"/manifest.json") > 1 and any(
        len(digests) > 1 for digests in sha256sums.read_merged(content).values()
    )
