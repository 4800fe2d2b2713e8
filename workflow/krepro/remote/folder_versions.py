"""List the versions that folders have had. A version is what a pointer names at some commit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from krepro.errors import FormatError
from krepro.formats import pointer
from krepro.formats.amdgpu import TARGETS
from krepro.formats.pointer import Pointer
from krepro.model import lock_file, op, params
from krepro.model.folder import LOCK_SUFFIX, POINTER_SUFFIX, Folder
from krepro.model.lock import Lock
from krepro.provenance.revisions import History
from krepro.storage.files import read_if_present
from krepro.storage.graph import Graph

_DVC_FILE_PATTERNS = (f"*{POINTER_SUFFIX}", "dvc.lock")  # the files in which DVC names blobs
_MD5 = re.compile(rb"\b[0-9a-f]{32}(?:\.dir)?\b")


@dataclass(frozen=True)
class Version:
    """A folder as one commit records it."""

    folder: Folder
    commit: str | None  # None is the working tree
    pointer_text: bytes  # empty if the commit has no pointer for the folder

    @property
    def md5s(self) -> set[str]:
        """Return every MD5 in the pointer's text, even if a merge has left it unreadable."""
        return md5s_in(self.pointer_text)

    @property
    def pointer(self) -> Pointer | None:
        """Return the parsed pointer, or None if it is missing or malformed."""
        try:
            return pointer.read(self.pointer_text)
        except FormatError:
            return None

    def belongs_to_workspace(self, history: History) -> bool:
        """Return whether the folder is one of this workspace's.

        It could also be someone's plain DVC data, or belong to a workspace nested in this one.
        """

        def exists(path: str) -> bool:
            return history.read(self.commit, path) is not None

        op_path = PurePosixPath(self.folder.op_path)
        has_pointer_and_lock = bool(self.pointer_text) and exists(self.folder.lock)
        if not (has_pointer_and_lock or exists(f"{op_path}/{op.FILE}")):
            return False
        for parent in op_path.parents[:-1]:
            if exists(f"{parent}/{params.FILE}") and exists(f"{parent}/Snakefile"):
                return False
        return True

    def lock(self, history: History) -> Lock | None:
        """Return the folder's lock, or None unless it is intact and matches this pointer.

        Locks are large and there may be many versions, so this bypasses the cache of `history`.
        """
        content = history.read(self.commit, self.folder.lock) or b""
        try:
            lock = lock_file.read(content, self.folder.lock)
        except FormatError:
            return None
        tracked = self.pointer
        if tracked and lock.contents == tracked.contents and not lock.is_altered:
            return lock
        return None


def versions_at(history: History, commits: Iterable[str]) -> list[Version]:
    """Return one version for each distinct pair of pointer and lock in the given commits.

    Each version names the first of the commits that has the pair. Either file may be missing.
    """
    versions: dict[tuple[Folder, str | None, str | None], Version] = {}
    for commit in commits:
        file_ids = history.git.file_ids(commit)
        folders = {_folder_of_record(path) for path in file_ids}
        for folder in sorted(filter(None, folders)):
            key = (folder, file_ids.get(folder.pointer), file_ids.get(folder.lock))
            if key not in versions:
                versions[key] = Version(folder, commit, history.read(commit, folder.pointer) or b"")
    return list(versions.values())


def working_tree_versions(history: History, git: Graph) -> list[Version]:
    """Return the version of each folder that has a pointer or a lock in the working tree."""
    paths = {folder.pointer for folder in history.folders(None)}
    paths.update(git.working_tree_files([f"*{POINTER_SUFFIX}"]))
    versions = []
    for path in sorted(paths):
        if folder := _folder_of(path, POINTER_SUFFIX):
            versions.append(Version(folder, None, history.read(None, folder.pointer) or b""))
    return versions


def committed_versions(history: History, git: Graph) -> Iterator[Version]:
    """Yield a version for each commit that wrote a folder's pointer or lock, newest first."""
    seen = set()
    for commit, path in git.changes([f"*{POINTER_SUFFIX}", f"*{LOCK_SUFFIX}"]):
        folder = _folder_of_record(path)
        if folder and (commit, folder) not in seen:
            seen.add((commit, folder))
            if pointer_text := history.read(commit, folder.pointer):
                yield Version(folder, commit, pointer_text)


def md5s_of_other_data(history: History, git: Graph) -> set[str]:
    """Return the MD5s in every DVC file, past or present, that is not a folder's pointer."""
    files: set[tuple[str | None, str]] = set(git.changes(_DVC_FILE_PATTERNS))
    files.update((None, path) for path in git.working_tree_files(_DVC_FILE_PATTERNS))
    md5s = set()
    for commit, path in files:
        if not _folder_of(path, POINTER_SUFFIX):
            md5s |= md5s_in(history.read(commit, path) or b"")
    return md5s


def md5s_in_repository(git: Graph, commits: Iterable[str]) -> set[str]:
    """Return the MD5s in every DVC file of the given commits, and of every working tree.

    This includes submodules and other workspaces, whose folders are not among this one's versions.
    """
    already_read: set[str] = set()
    md5s = set()
    for commit in commits:
        for content in git.contents(commit, (POINTER_SUFFIX, "dvc.lock"), already_read):
            md5s |= md5s_in(content)
    for top in git.working_trees():
        for path in Graph(top).working_tree_files(_DVC_FILE_PATTERNS):
            md5s |= md5s_in(read_if_present(top / path) or b"")
    return md5s


def md5s_in(text: bytes) -> set[str]:
    """Return everything in a text that looks like a blob's name, without parsing the text."""
    return {md5.decode() for md5 in _MD5.findall(text)}


def _folder_of_record(path: str) -> Folder | None:
    """Return the folder whose pointer or lock is at `path`, or None for any other file."""
    return _folder_of(path, POINTER_SUFFIX) or _folder_of(path, LOCK_SUFFIX)


def _folder_of(path: str, suffix: str) -> Folder | None:
    """Return the folder for a path `OP/TARGET` + `suffix` in the workspace, or else None."""
    if not path.endswith(suffix) or path.startswith("../"):
        return None
    folder = Folder.beside(path, suffix)
    return folder if folder.target in TARGETS else None
