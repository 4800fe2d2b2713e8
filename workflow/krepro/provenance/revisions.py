"""Read a workspace's files, ops and locks as they were at any commit."""

from dataclasses import dataclass

from krepro.descriptors.ids import Naming
from krepro.errors import FormatError, KreproError
from krepro.model import lock_file, op, params
from krepro.model.folder import Folder, folders_of_locks
from krepro.model.lock import Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.checkout import Checkout
from krepro.storage.git import Git


class History:
    """A reader of every revision of a workspace, which caches the ops and locks that it parses.

    In each method, a `commit` of None stands for the working tree.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.git = Git(workspace.root)
        self._locks: dict[tuple[str | None, Folder], Lock | None] = {}
        self._ops: dict[tuple[str | None, str], Op | None] = {}
        self._namings: dict[tuple[str | None, Folder, str], Naming] = {}

    def read(self, commit: str | None, path: str) -> bytes | None:
        """Return a file's content, or None if the revision has no such file."""
        return self.workspace.read(path) if commit is None else self.git.read(commit, path)

    def resolve_range(self, text: str) -> tuple[str | None, str]:
        """Return the commits at both ends of `A..B` or `A...B`. A single revision has no start."""
        if "..." in text:
            start, _, end = text.partition("...")
            return self.git.merge_base(start or "HEAD", end or "HEAD"), self.git.resolve(
                end or "HEAD"
            )
        if ".." in text:
            start, _, end = text.partition("..")
            return self.git.resolve(start or "HEAD"), self.git.resolve(end or "HEAD")
        return None, self.git.resolve(text)

    def files_in(self, commit: str | None, folder: str) -> list[str]:
        """Return the paths of all files below a folder, relative to that folder."""
        if commit is None:
            return self.workspace.files_in(folder)
        prefix = f"{folder}/"
        paths = [path for path in self.git.files(commit) if path.startswith(prefix)]
        return sorted(path.removeprefix(prefix) for path in paths)

    def op(self, commit: str | None, path: str) -> Op | None:
        """Return an op without its rows, or None if it is absent or cannot be read."""
        if (commit, path) not in self._ops:
            self._ops[commit, path] = self._read_op(commit, path)
        return self._ops[commit, path]

    def naming(self, commit: str | None, folder: Folder, producer: str) -> Naming:
        """Return the rules that give a folder's objects their archive keys and descriptor ids."""
        key = (commit, folder, producer)
        if key not in self._namings:
            self._namings[key] = Naming(producer, folder, self.op(commit, folder.op_path))
        return self._namings[key]

    def folders(self, commit: str | None) -> list[Folder]:
        """Return the folders that have a lock in the revision."""
        if commit is None:
            return self.workspace.folders_with_a_lock()
        return folders_of_locks(self.git.files(commit))

    def lock(self, commit: str | None, folder: Folder) -> Lock | None:
        """Return a folder's lock, or None if it has none. A malformed lock raises FormatError."""
        if (commit, folder) not in self._locks:
            self._locks[commit, folder] = self._read_lock(commit, folder)
        return self._locks[commit, folder]

    def locks(self, commit: str | None) -> dict[Folder, Lock]:
        """Return every lock of a revision. HEAD supplies those that a sparse checkout leaves out."""
        sources = dict.fromkeys(self.folders(commit), commit)
        if commit is None and (left_out := Checkout(self.workspace.root).left_out()):
            sources |= dict.fromkeys(folders_of_locks(left_out), self.git.head())
        locks = {folder: self.lock(sources[folder], folder) for folder in sorted(sources)}
        return {folder: lock for folder, lock in locks.items() if lock}

    def _read_op(self, commit: str | None, path: str) -> Op | None:
        try:
            settings = params.read(old_text_as_utf8(self.read(commit, params.FILE) or b""))
            return op.read(path, settings, _Revision(self, commit), with_rows=False, is_old=True)
        except KreproError:
            return None

    def _read_lock(self, commit: str | None, folder: Folder) -> Lock | None:
        content = self.read(commit, folder.lock)
        if content is None:
            return None
        try:
            return lock_file.read(content, folder.lock)
        except FormatError as error:
            where = folder.lock if commit is None else f"{folder.lock} at {commit[:12]}"
            raise FormatError(f"{where}: {error}; `snakemake regen` writes a new one") from None


@dataclass(frozen=True)
class _Revision:
    """The files of one revision, behind the interface that `op.read` expects."""

    history: History
    commit: str | None

    def read(self, path: str) -> bytes | None:
        return self.history.read(self.commit, path)

    def files_in(self, folder: str) -> list[str]:
        return self.history.files_in(self.commit, folder)
