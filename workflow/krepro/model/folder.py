"""Defines the folder, which holds one op's objects for one target, and the paths of its records."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from krepro.formats.amdgpu import TARGETS

MANIFEST = "manifest.json"
LOCK_SUFFIX = ".lock.json"
DIGESTS_SUFFIX = ".sha256"
POINTER_SUFFIX = ".dvc"


@dataclass(frozen=True, order=True, slots=True)
class Folder:
    """The folder of one op and one target, which is the unit that DVC tracks.

    All its paths are relative to the workspace's root.
    """

    op_path: str
    target: str

    @classmethod
    def beside(cls, file: str, suffix: str) -> "Folder":
        """Return the folder that a file named `<op>/<target><suffix>` belongs to."""
        return cls(*posixpath.split(file.removesuffix(suffix)))

    @property
    def op_name(self) -> str:
        """The last part of the op's path."""
        return posixpath.basename(self.op_path)

    @property
    def path(self) -> str:
        """The path of the folder itself."""
        return f"{self.op_path}/{self.target}"

    @property
    def pointer(self) -> str:
        """The path of the `.dvc` file."""
        return self.path + POINTER_SUFFIX

    @property
    def digests(self) -> str:
        """The path of the `.sha256` file."""
        return self.path + DIGESTS_SUFFIX

    @property
    def lock(self) -> str:
        """The path of the `.lock.json` file."""
        return self.path + LOCK_SUFFIX

    @property
    def records(self) -> tuple[str, str, str]:
        """The paths of the three files that git keeps for the folder."""
        return self.lock, self.digests, self.pointer


def folders_of_locks(paths: Iterable[str]) -> list[Folder]:
    """Return the folders whose locks are among these paths, sorted."""
    folders = [Folder.beside(path, LOCK_SUFFIX) for path in paths if path.endswith(LOCK_SUFFIX)]
    return sorted(folder for folder in folders if folder.target in TARGETS)
