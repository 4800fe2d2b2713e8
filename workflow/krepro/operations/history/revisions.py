"""A workspace as it was at a commit. None stands for the working tree."""

from krepro.errors import FormatError
from krepro.model import lock_file
from krepro.model.folder import Folder, folders_among
from krepro.model.lock import Lock
from krepro.model.workspace import Workspace
from krepro.storage.git import Git


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.git = workspace, Git(workspace.root)
        self._records: dict[tuple[str | None, Folder], Lock | None] = {}

    def read(self, commit: str | None, path: str) -> bytes | None:
        return self.workspace.read(path) if commit is None else self.git.read(commit, path)

    def folders(self, commit: str | None) -> list[Folder]:
        """Those with a lock."""
        if commit is None:
            return self.workspace.folders_with_a_lock()
        return folders_among(self.git.files(commit))

    def record(self, commit: str | None, folder: Folder) -> Lock | None:
        if (commit, folder) not in self._records:
            content = self.read(commit, folder.lock)
            try:
                self._records[commit, folder] = (
                    lock_file.read(content, folder.lock) if content else None
                )
            except FormatError as error:
                where = folder.lock if commit is None else f"{folder.lock} at {commit[:12]}"
                raise FormatError(f"{where}: {error}; `snakemake regen` writes a new one") from None
        return self._records[commit, folder]
