"""The unit that DVC tracks: one op's objects for one target, and the three records beside them."""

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
    """The folder of one op and target. Its paths are from the workspace's root."""

    op_path: str
    target: str

    @classmethod
    def beside(cls, file: str, suffix: str) -> "Folder":
        return cls(*posixpath.split(file.removesuffix(suffix)))

    @property
    def op_name(self) -> str:
        return posixpath.basename(self.op_path)

    @property
    def path(self) -> str:
        return f"{self.op_path}/{self.target}"

    @property
    def pointer(self) -> str:
        return self.path + POINTER_SUFFIX

    @property
    def digests(self) -> str:
        return self.path + DIGESTS_SUFFIX

    @property
    def lock(self) -> str:
        return self.path + LOCK_SUFFIX

    @property
    def records(self) -> tuple[str, str, str]:
        """Its three files in git."""
        return self.lock, self.digests, self.pointer


def folders_among(paths: Iterable[str]) -> list[Folder]:
    """The folders whose locks are among these paths."""
    found = (Folder.beside(path, LOCK_SUFFIX) for path in paths if path.endswith(LOCK_SUFFIX))
    return sorted(folder for folder in found if folder.target in TARGETS)
