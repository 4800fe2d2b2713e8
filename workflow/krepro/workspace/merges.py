"""Tell git how to merge a folder's records, and read the records that a merge leaves."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from krepro.errors import FormatError
from krepro.formats import sha256sums
from krepro.formats.text import both_sides
from krepro.model import lock_file
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import Lock
from krepro.model.workspace import Workspace
from krepro.storage.files import content_with_lines, read_if_present, write_atomically
from krepro.storage.git import Git

# A lock is taken whole from one side. The digests keep the lines of both sides under every merge
# strategy, so that an object which one side imported cannot be lost.
MERGE_RULES = ("gfx*.lock.json merge=binary", "gfx*.sha256 merge=union")


def add_merge_rules(root: Path) -> None:
    """Add the merge rules to `.gitattributes`, which lacks them in a workspace of an old release."""
    path = (root / ".gitattributes").resolve()
    content = content_with_lines(path, MERGE_RULES)
    if content != read_if_present(path):
        write_atomically(path, content)


def read_lock_sides(workspace: Workspace, folder: Folder) -> Iterator[Lock]:
    """Yield a folder's lock or, if it has conflict markers, the lock of each branch.

    The current branch comes first. An unreadable lock is left out.
    """
    yield from _parse_readable_locks(both_sides(workspace.read(folder.lock) or b""), folder)


def read_committed_locks(workspace: Workspace, folder: Folder) -> Iterator[Lock]:
    """Yield every readable version of a folder's lock in git's history, newest first."""
    git = Git(workspace.root)
    for commit in git.commits_touching([folder.lock]):
        yield from _parse_readable_locks([git.read(commit, folder.lock) or b""], folder)


def _parse_readable_locks(contents: list[bytes], folder: Folder) -> Iterator[Lock]:
    for content in contents:
        with contextlib.suppress(FormatError):
            yield lock_file.read(content, folder.lock)


def find_files_removed_by_merge(workspace: Workspace, folder: Folder) -> set[str]:
    """Return the files that one side of the latest merge removed and the other left unchanged.

    Git's union merge of the digests can bring the lines of such files back.
    """
    git = Git(workspace.root)
    listed = sha256sums.read_merged(workspace.read(folder.digests) or b"")
    has_both_sides = len(listed.get(f"{folder.target}/{MANIFEST}", ())) > 1
    sides = git.last_merge_parents() if has_both_sides else []
    if len(sides) != 2:
        return set()

    def read_digests(commit: str) -> dict[str, list[str]]:
        return sha256sums.read_merged(git.read(commit, folder.digests) or b"")

    base = read_digests(git.merge_base(*sides))
    first_side, second_side = map(read_digests, sides)
    removed = set()
    for path, digests in base.items():
        versions = (first_side.get(path), second_side.get(path))
        if None in versions and digests in versions:
            removed.add(path.removeprefix(f"{folder.target}/"))
    return removed
