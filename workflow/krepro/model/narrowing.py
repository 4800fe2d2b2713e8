"""The part of a workspace that `--ops`, `--targets` and `--names` ask for."""

import fnmatch
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.model.folder import Folder
from krepro.model.spelling import suggest


@dataclass(frozen=True)
class Narrowing:
    """Ops by name or by path, targets, and objects' names, in which `*` is any text. None means all."""

    ops: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    def includes_name(self, name: str) -> bool:
        return not self.names or any(_fits(name, pattern) for pattern in self.names)

    def require_names_among(self, names: Collection[str]) -> None:
        for pattern in self.names:
            if not any(_fits(name, pattern) for name in names):
                raise KreproError(f"no object is called {pattern!r}; {suggest(pattern, names)}")

    def includes(self, folder: Folder) -> bool:
        return self._includes_op(folder) and (not self.targets or folder.target in self._targets())

    def among(self, folders: Iterable[Folder]) -> list[Folder]:
        """The folders that it includes. A name that fits none is an error."""
        every = list(folders)
        op_names = {folder.op_name for folder in every}
        if unknown := self._ops() - op_names - {folder.op_path for folder in every}:
            raise KreproError(f"unknown op {min(unknown)!r}; {suggest(min(unknown), op_names)}")
        targets = {folder.target for folder in every if self._includes_op(folder)}
        if unknown := self._targets() - targets:
            raise _unknown_target(min(unknown), targets)
        return [folder for folder in every if self.includes(folder)]

    def _includes_op(self, folder: Folder) -> bool:
        return not self.ops or bool(self._ops() & {folder.op_name, folder.op_path})

    def _ops(self) -> set[str]:
        return {name.rstrip("/") for name in self.ops}

    def _targets(self) -> set[str]:
        return set(map(processor_of, self.targets))


def _fits(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.removesuffix(".hsaco"))


def _unknown_target(name: str, known: set[str]) -> KreproError:
    advice = suggest(name, known)
    for target in known:
        if name in TARGETS[target].members:
            advice = f"it is served by {target}. {advice}"
    return KreproError(f"unknown target {name!r}; {advice}")
