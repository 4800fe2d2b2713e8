"""What went into a folder's objects, and what came out. `lock_file` stores it.

It is in git, so git alone can tell what is stale, where an object came from and how it changed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.common.inputs import Gap, Inputs
from krepro.common.kernel import Kernel
from krepro.formats.pointer import Contents
from krepro.model.folder import MANIFEST

VERSION = 2


@dataclass(frozen=True)
class Recipe:
    """Everything but the spec, the target and the input files that decides an object's bytes."""

    producer: str
    version: int
    toolchain: Json  # `lock`, its `sha256` and `packages`, and the digest of each pinned library
    settings: Json

    @property
    def compiler_identity(self) -> str:
        toolchain = {key: value for key, value in self.toolchain.items() if key != "lock"}
        return digest_of([self.producer, self.version, toolchain])


@dataclass(frozen=True, slots=True)
class BuiltObject:
    name: str
    file: str
    sha256: str
    size: int
    priority: int
    spec: Json  # the row, as written
    knobs: Json  # the spec as the builder saw it, defaults included
    ir_sha256: str | None  # of what code generation was given
    inputs: Inputs
    kernels: tuple[Kernel, ...]  # the first is the one that descriptors name
    gap: Gap | None = None


@dataclass(frozen=True)
class Lock:
    op: str
    op_path: str | None  # a version 1 lock has only the op's name
    target: str
    recipe: Recipe
    declarations_sha256: str
    objects: dict[str, BuiltObject]
    manifest_sha256: str
    contents: Contents
    version: int = VERSION
    # What a merge or an edit has done to the file since krepro wrote it.
    is_altered: bool = False
    altered_objects: frozenset[str] = frozenset()

    @property
    def trusted(self) -> dict[str, BuiltObject]:
        """The objects whose entries are as krepro wrote them."""
        return {
            name: built for name, built in self.objects.items() if name not in self.altered_objects
        }

    def digests(self) -> dict[str, str]:
        """The SHA-256 of every file in the folder."""
        files = {built.file: built.sha256 for built in self.objects.values()}
        return files | {MANIFEST: self.manifest_sha256}


def merged_inputs(*folders: Mapping[str, BuiltObject]) -> Inputs:
    """Those of every object, in one folder or in several."""
    return frozenset().union(*{built.inputs for objects in folders for built in objects.values()})
