"""The versions that folders have had. A version is what a pointer names, at some commit."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.formats.amdgpu import TARGETS
from krepro.formats.pointer import Pointer
from krepro.history.revisions import History
from krepro.model import lock_file, op, params
from krepro.model.folder import LOCK_SUFFIX, POINTER_SUFFIX, Folder
from krepro.model.lock import Lock
from krepro.storage.files import read_if_present
from krepro.storage.graph import Graph

_NAMING_BLOBS = (f"*{POINTER_SUFFIX}", "dvc.lock")
_MD5 = re.compile(rb"\b[0-9a-f]{32}(?:\.dir)?\b")


@dataclass(frozen=True)
class Version:
    """A folder at a commit. None stands for the working tree."""

    folder: Folder
    commit: str | None
    text: bytes  # of its pointer; empty if it has none

    @property
    def md5s(self) -> set[str]:
        """All that its pointer names, even if a merge has left that unreadable."""
        return md5s_in(self.text)

    @property
    def pointer(self) -> Pointer | None:
        with contextlib.suppress(FormatError):
            return pointer.read(self.text)
        return None

    def is_the_workspaces(self, history: History) -> bool:
        """It could be someone's plain DVC data, or belong to a workspace within this one."""

        def exists(path: str) -> bool:
            return history.read(self.commit, path) is not None

        op_path = PurePosixPath(self.folder.op_path)
        is_a_pair = bool(self.text) and exists(self.folder.lock)
        return (is_a_pair or exists(f"{op_path}/{op.FILE}")) and not any(
            exists(f"{above}/{params.FILE}") and exists(f"{above}/Snakefile")
            for above in op_path.parents[:-1]
        )

    def lock(self, history: History) -> Lock | None:
        """None unless it is sound, and of this very pointer. Locks are large, so none is kept."""
        tracked = self.pointer
        with contextlib.suppress(FormatError):
            content = history.read(self.commit, self.folder.lock) or b""
            lock = lock_file.read(content, self.folder.lock)
            if tracked and lock.contents == tracked.contents and not lock.is_altered:
                return lock
        return None


def versions_at(history: History, commits: Iterable[str]) -> list[Version]:
    """One for each pair of a pointer and a lock, with the first of the commits that has it.

    Either of the two may be missing.
    """
    found: dict[tuple[Folder, str | None, str | None], Version] = {}
    for commit in commits:
        ids = history.git.file_ids(commit)
        for folder in sorted(set(filter(None, map(_folder_beside, ids)))):
            key = (folder, ids.get(folder.pointer), ids.get(folder.lock))
            if key not in found:
                found[key] = Version(folder, commit, history.read(commit, folder.pointer) or b"")
    return list(found.values())


def versions_here(history: History, git: Graph) -> list[Version]:
    pointers = {each.pointer for each in history.folders(None)}
    pointers.update(git.files_here([f"*{POINTER_SUFFIX}"]))
    folders = filter(None, (_folder_of(path, POINTER_SUFFIX) for path in sorted(pointers)))
    return [Version(each, None, history.read(None, each.pointer) or b"") for each in folders]


def versions_ever(history: History, git: Graph) -> Iterator[Version]:
    """One for each commit that wrote a folder's pointer or lock, newest first."""
    seen = set()
    for commit, path in git.changes([f"*{POINTER_SUFFIX}", f"*{LOCK_SUFFIX}"]):
        folder = _folder_beside(path)
        if folder and (commit, folder) not in seen:
            seen.add((commit, folder))
            if text := history.read(commit, folder.pointer):
                yield Version(folder, commit, text)


def named_by_others(history: History, git: Graph) -> set[str]:
    """The MD5s in every other file of DVC's that the repository has or ever had."""
    here = ((None, path) for path in git.files_here(_NAMING_BLOBS))
    md5s = set()
    for commit, path in {*here, *git.changes(_NAMING_BLOBS)}:
        if not _folder_of(path, POINTER_SUFFIX):
            md5s |= md5s_in(history.read(commit, path) or b"")
    return md5s


def named_anywhere(git: Graph, commits: Iterable[str]) -> set[str]:
    """Return the MD5s in every file of DVC's that those commits or any working tree has.

    That takes in submodules and other workspaces, which have no version among this one's.
    """
    known: set[str] = set()
    md5s = set()
    for commit in commits:
        for content in git.contents(commit, (POINTER_SUFFIX, "dvc.lock"), known):
            md5s |= md5s_in(content)
    for top in git.working_trees():
        for path in Graph(top).files_here(_NAMING_BLOBS):
            md5s |= md5s_in(read_if_present(top / path) or b"")
    return md5s


def _folder_beside(path: str) -> Folder | None:
    return _folder_of(path, POINTER_SUFFIX) or _folder_of(path, LOCK_SUFFIX)


def _folder_of(path: str, suffix: str) -> Folder | None:
    folder = Folder.beside(path, suffix)
    is_ours = path.endswith(suffix) and folder.target in TARGETS and not path.startswith("../")
    return folder if is_ours else None


def md5s_in(text: bytes) -> set[str]:
    return {md5.decode() for md5 in _MD5.findall(text)}
