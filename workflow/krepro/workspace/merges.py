"""Keep the generated files safe through git's merges, and read what a merge leaves of them."""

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
from krepro.storage.files import read_if_present, with_lines, write_atomically
from krepro.storage.git import Git

# A lock is taken whole, from one side. The digests keep both sides' lines under every strategy, so
# that an object which one side imported cannot drop out.
MERGE_RULES = ("gfx*.lock.json merge=binary", "gfx*.sha256 merge=union")


def add_merge_rules(root: Path) -> None:
    """For a workspace from before `init` wrote them."""
    path = (root / ".gitattributes").resolve()
    content = with_lines(path, MERGE_RULES)
    if content != read_if_present(path):
        write_atomically(path, content)


def sides_of_lock(workspace: Workspace, folder: Folder) -> Iterator[Lock]:
    """The folder's lock, or each branch's if it has conflict markers. Ours comes first."""
    yield from _readable(both_sides(workspace.read(folder.lock) or b""), folder)


def committed_locks(workspace: Workspace, folder: Folder) -> Iterator[Lock]:
    """Every version that git holds, newest first."""
    git = Git(workspace.root)
    for commit in git.commits_touching([folder.lock]):
        yield from _readable([git.read(commit, folder.lock) or b""], folder)


def _readable(contents: list[bytes], folder: Folder) -> Iterator[Lock]:
    for content in contents:
        with contextlib.suppress(FormatError):
            yield lock_file.read(content, folder.lock)


def withdrawn_by_a_side(workspace: Workspace, folder: Folder) -> set[str]:
    """Return the files that one side of the present merge removed, and the other left as they were.

    Git's union of the digests can bring their lines back.
    """
    git = Git(workspace.root)
    listed = sha256sums.read_merged(workspace.read(folder.digests) or b"")
    is_from_both_sides = len(listed.get(f"{folder.target}/{MANIFEST}", ())) > 1
    sides = git.sides_of_the_last_merge() if is_from_both_sides else []
    if len(sides) != 2:
        return set()
    base, ours, theirs = (
        sha256sums.read_merged(git.read(commit, folder.digests) or b"")
        for commit in (git.merge_base(*sides), *sides)
    )
    return {
        path.removeprefix(f"{folder.target}/")
        for path, digests in base.items()
        if [ours.get(path), theirs.get(path)] in ([None, digests], [digests, None])
    }
