"""A workspace as it was at a commit. None stands for the working tree."""

import contextlib
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model import record
from krepro.model.folder import LOCK_SUFFIX, Folder
from krepro.model.record import Record
from krepro.model.workspace import Workspace
from krepro.producers.setup import toolchains_of
from krepro.storage.files import write_atomically
from krepro.storage.git import Git
from krepro.toolchain.environment import Toolchain

# Room for inputs that lie above the workspace. The space and the accent test the toolchain too.
_ASIDE = "1/2/3/4/5/6/another pläce"


class History:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.git = workspace, Git(workspace.root)
        self._records: dict[tuple[str | None, Folder], Record | None] = {}

    def read(self, commit: str | None, path: str) -> bytes | None:
        return self.workspace.read(path) if commit is None else self.git.read(commit, path)

    def folders(self, commit: str | None) -> list[Folder]:
        """Those with a lock. It parses no op.yaml, so a broken one does not get in the way."""
        if commit is None:
            root = self.workspace.root
            paths = [
                f"{op}/{name}"
                for op in self.workspace.op_folders()
                for name in os.listdir(root / op)
            ]
        else:
            paths = self.git.files(commit)
        found = (Folder.beside(path, LOCK_SUFFIX) for path in paths if path.endswith(LOCK_SUFFIX))
        return sorted(folder for folder in found if folder.target in TARGETS)

    def record(self, commit: str | None, folder: Folder) -> Record | None:
        if (commit, folder) not in self._records:
            content = self.read(commit, folder.lock)
            try:
                self._records[commit, folder] = (
                    record.read(content, folder.lock) if content else None
                )
            except FormatError as error:
                where = folder.lock if commit is None else f"{folder.lock} at {commit[:12]}"
                raise FormatError(f"{where}: {error}; `snakemake regen` writes a new one") from None
        return self._records[commit, folder]

    @contextlib.contextmanager
    def aside(self, commit: str | None, op_paths: Iterable[str]) -> Iterator[Workspace]:
        """Those ops in a temporary folder, which fills with each file as it is read."""
        with tempfile.TemporaryDirectory(prefix="krepro-") as top:
            yield _Copy(Path(top), self.workspace, lambda path: self.read(commit, path), op_paths)


class _Copy(Workspace):
    def __init__(
        self,
        top: Path,
        original: Workspace,
        fetch: Callable[[str], bytes | None],
        op_paths: Iterable[str],
    ) -> None:
        self._top, self._fetch, self._op_paths = top.resolve(), fetch, sorted(op_paths)
        (top / _ASIDE).mkdir(parents=True)
        super().__init__(top / _ASIDE)
        self.home = original.root

    def op_folders(self) -> Iterator[str]:
        return iter(self._op_paths)

    def read(self, path: str) -> bytes | None:
        path = posixpath.normpath(path)
        if not (self.root / path).resolve().is_relative_to(self._top):
            raise KreproError(f"{path}: lies too far outside the workspace to be copied aside")
        content = super().read(path)
        if content is None and (content := self._fetch(path)) is not None:
            write_atomically(Path(os.path.normpath(self.root / path)), content)
        return content


def toolchains_at(workspace: Workspace, revision: str) -> list[Toolchain]:
    history = History(workspace)
    commit = history.git.resolve(revision)
    with history.aside(commit, {folder.op_path for folder in history.folders(commit)}) as copy:
        return toolchains_of(copy)
