"""The unit that DVC tracks: one op's objects for one target, and the three files beside them."""

import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from krepro.formats.amdgpu import TARGETS

MANIFEST = "manifest.json"
LOCK_SUFFIX, DIGESTS_SUFFIX, POINTER_SUFFIX = ".lock.json", ".sha256", ".dvc"


@dataclass(frozen=True, order=True, slots=True)
class Folder:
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
    def regen_command(self) -> str:
        return f"snakemake regen --config ops={self.op_name} targets={self.target}"

    @property
    def import_command(self) -> str:
        return f"krepro import DIR --op {self.op_name}"

    @property
    def fetch_command(self) -> str:
        """For the objects of every branch, as a merge needs them."""
        return f"dvc fetch --all-commits {shlex.quote(self.pointer)}"

    @property
    def pull_command(self) -> str:
        return f"dvc pull {shlex.quote(self.pointer)}"


def folders_among(paths: Iterable[str]) -> list[Folder]:
    """The folders whose locks are among these paths."""
    found = (Folder.beside(path, LOCK_SUFFIX) for path in paths if path.endswith(LOCK_SUFFIX))
    return sorted(folder for folder in found if folder.target in TARGETS)
