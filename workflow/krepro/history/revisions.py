"""A workspace as it was at a commit. None stands for the working tree."""

from dataclasses import dataclass

from krepro.descriptors.ids import Naming
from krepro.errors import FormatError, KreproError
from krepro.model import lock_file, op, params
from krepro.model.folder import Folder, folders_among
from krepro.model.lock import Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.git import Git


class History:
    """Reads files and locks from any commit of a workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.git = Git(workspace.root)
        self._locks: dict[tuple[str | None, Folder], Lock | None] = {}
        self._ops: dict[tuple[str | None, str], Op | None] = {}
        self._namings: dict[tuple[str | None, Folder, str], Naming] = {}

    def read(self, commit: str | None, path: str) -> bytes | None:
        return self.workspace.read(path) if commit is None else self.git.read(commit, path)

    def files_in(self, commit: str | None, folder: str) -> list[str]:
        if commit is None:
            return self.workspace.files_in(folder)
        below = (path for path in self.git.files(commit) if path.startswith(f"{folder}/"))
        return sorted(path.removeprefix(f"{folder}/") for path in below)

    def op(self, commit: str | None, path: str) -> Op | None:
        """Without its instances. None if it is gone, or cannot be read."""
        if (commit, path) not in self._ops:
            try:
                settings = params.read(old_text_as_utf8(self.read(commit, params.FILE) or b""))
                found = op.read(
                    path, settings, _Revision(self, commit), with_rows=False, is_old=True
                )
            except KreproError:
                found = None
            self._ops[commit, path] = found
        return self._ops[commit, path]

    def naming(self, commit: str | None, folder: Folder, producer: str) -> Naming:
        key = (commit, folder, producer)
        if key not in self._namings:
            self._namings[key] = Naming(producer, folder, self.op(commit, folder.op_path))
        return self._namings[key]

    def folders(self, commit: str | None) -> list[Folder]:
        """The folders that have a lock there."""
        if commit is None:
            return self.workspace.folders_with_a_lock()
        return folders_among(self.git.files(commit))

    def lock(self, commit: str | None, folder: Folder) -> Lock | None:
        if (commit, folder) not in self._locks:
            content = self.read(commit, folder.lock)
            try:
                self._locks[commit, folder] = (
                    lock_file.read(content, folder.lock) if content else None
                )
            except FormatError as error:
                where = folder.lock if commit is None else f"{folder.lock} at {commit[:12]}"
                raise FormatError(f"{where}: {error}; `snakemake regen` writes a new one") from None
        return self._locks[commit, folder]


@dataclass(frozen=True)
class _Revision:
    history: History
    commit: str | None

    def read(self, path: str) -> bytes | None:
        return self.history.read(self.commit, path)

    def files_in(self, folder: str) -> list[str]:
        return self.history.files_in(self.commit, folder)
