"""What all three kinds of description offer."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.kernel import Argument, Kernel
from krepro.descriptors.ids import Naming
from krepro.errors import FormatError
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.shard_layout import ArchiveName
from krepro.model.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Stored:
    """A recorded object, which is read only when it has to be written."""

    folder: Folder
    built: BuiltObject


@dataclass(frozen=True, slots=True)
class Entry:
    """An object's place in a shard."""

    archive: ArchiveName
    key: str
    stored: Stored


class Description(ABC):
    """One op's part of the shards. It follows from the files in git, and needs no object."""

    def __init__(self, workspace: Workspace, op: Op) -> None:
        self.op = op
        self.stem = f"{op.producer.name}_{op.name}"
        self.locks: dict[str, Lock] = {}  # by target
        for target in op.targets:
            with contextlib.suppress(FormatError):  # the checks report it, if it is selected
                if lock := workspace.lock(Folder(op.path, target)):
                    self.locks[target] = lock
        self._params = workspace.params

    def objects(self, target: str) -> list[BuiltObject]:
        """Those that ship, each with the priority that it ships with."""
        return [
            built for _, built in sorted(self.op.as_shipped(target, self.locks[target]).items())
        ]

    @abstractmethod
    def entries(self, arch: str, targets: Sequence[str]) -> Iterator[Entry]:
        """What these targets' folders put into a shard's archives."""

    @abstractmethod
    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        """All else that they put into the shard."""

    @abstractmethod
    def authored_files(self, targets: Sequence[str]) -> Iterator[tuple[str, bytes | Stored]]:
        """The same in the form that upstream's packer takes."""

    def _naming(self, target: str) -> Naming:
        return Naming(self.op.producer.name, Folder(self.op.path, target), self.op)

    def _stored(self, target: str, built: BuiltObject) -> Stored:
        return Stored(Folder(self.op.path, target), built)

    def _archive(self, arch: str) -> ArchiveName:
        return ArchiveName(self._params.archive, self._params.archive, arch)


def packed_source(descriptor_path: str, entry: Entry, kernel: Kernel) -> Json:
    """How a packed descriptor names a kernel."""
    return {
        "kind": "kpack",
        "library": "../" * descriptor_path.count("/") + entry.archive.path,
        "toc_key": entry.key,
        "symbol": kernel.symbol,
        "sha256": entry.stored.built.sha256,
        "signature": signature(kernel.arguments),
    }


@functools.lru_cache(maxsize=256)  # an op's objects mostly share one
def signature(arguments: tuple[Argument, ...]) -> list[Json]:
    """A kernel's arguments, as its packed descriptor gives them."""
    return [argument.to_json() for argument in arguments]
