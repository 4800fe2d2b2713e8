"""A workspace as it was at a commit. None stands for the working tree."""

from krepro.errors import FormatError
from krepro.model import lock_file
from krepro.model.folder import Folder, folders_among
from krepro.model.lock import Lock
from krepro.model.workspace import Workspace
from krepro.storage.git import Git


class History:
    """Reads files and locks from any commit of a workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.git = Git(workspace.root)
        self._locks: dict[tuple[str | None, Folder], Lock | None] = {}

    def read(self, commit: str | None, path: str) -> bytes | None:
        return self.workspace.read(path) if commit is None else self.git.read(commit, path)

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
