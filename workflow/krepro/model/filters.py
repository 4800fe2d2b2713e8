"""The part of a workspace that a command is asked to work on."""

import fnmatch
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS, members_of, processor_of
from krepro.model.folder import Folder
from krepro.model.spelling import split_names, suggest
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS


@dataclass(frozen=True)
class Filters:
    """Each field holds the names that one flag gave. An empty one leaves nothing out."""

    ops: tuple[str, ...] = ()  # by name or by path
    targets: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # of objects; `*` is any text
    arches: tuple[str, ...] = ()  # as `targets`, but with the generic targets that serve them
    producers: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # the paths of folders or of ops

    @property
    def flags(self) -> list[str]:
        """The words that ask a command for the same."""
        named = {
            "--ops": self.ops,
            "--targets": self.targets,
            "--names": self.names,
            "--arch": self.arches,
            "--producer": self.producers,
            "--without": self.without,
        }
        words = []
        for flag, names in named.items():
            if names:
                words += [flag, ",".join(names)]
        return words

    def includes_name(self, name: str) -> bool:
        return not self.names or any(_fits(name, pattern) for pattern in self.names)

    def require_names_among(self, names: Collection[str]) -> None:
        for pattern in self.names:
            if not any(_fits(name, pattern) for name in names):
                raise KreproError(f"no object is called {pattern!r}; {suggest(pattern, names)}")

    def includes_producer(self, name: str) -> bool:
        wanted = {each.lower() for each in self.producers}
        if unknown := wanted - PRODUCERS.keys():
            raise KreproError(
                f"unknown producer {min(unknown)!r}; {suggest(min(unknown), PRODUCERS)}"
            )
        return not wanted or name in wanted

    def includes(self, folder: Folder) -> bool:
        """By its path alone, so `producers` has no say."""
        if not self._includes_op(folder) or _spellings(folder) & _plain(self.without):
            return False
        if not (self.targets or self.arches) or folder.target in map(processor_of, self.targets):
            return True
        return not set(architectures(self.arches)).isdisjoint(TARGETS[folder.target].members)

    def widened(self, folders: Iterable[Folder]) -> "Filters":
        """A target that none of these folders has stands for those that serve it."""
        built_for = {folder.target for folder in folders if self._includes_op(folder)}
        others = set(map(processor_of, self.targets)) - built_for
        return replace(self, arches=(*self.arches, *sorted(others & TARGETS.keys())))

    def among(self, workspace: Workspace, orphans: Iterable[Folder] = ()) -> list[Folder]:
        """The folders that it includes. A name that fits none is an error, as is an empty choice."""
        chosen = self.possibly_none_among(workspace, orphans)
        if self.flags and not chosen:
            raise KreproError(f"`{' '.join(self.flags)}` leaves no folder to work on; select more")
        return chosen

    def possibly_none_among(
        self, workspace: Workspace, orphans: Iterable[Folder] = ()
    ) -> list[Folder]:
        every = [*workspace.folders(), *orphans]
        self.require_known(every)
        widened = self.widened(every)
        chosen = []
        for folder in every:
            op = workspace.ops.get(folder.op_path)
            if self.includes_producer(op.producer.name if op else "") and widened.includes(folder):
                chosen.append(folder)
        return chosen

    def require_known(self, folders: Collection[Folder]) -> None:
        op_names = {folder.op_name for folder in folders}
        if unknown := _plain(self.ops) - op_names - {folder.op_path for folder in folders}:
            raise KreproError(f"unknown op {min(unknown)!r}; {suggest(min(unknown), op_names)}")
        if unknown := _plain(self.without).difference(*map(_spellings, folders)):
            advice = suggest(min(unknown), (folder.path for folder in folders))
            raise KreproError(f"--without: unknown folder {min(unknown)!r}; {advice}")
        targets = {folder.target for folder in folders if self._includes_op(folder)}
        for name in sorted(set(map(processor_of, self.targets)) - targets):
            if name not in TARGETS or members_of(targets).isdisjoint(TARGETS[name].members):
                raise KreproError(f"unknown target {name!r}; {suggest(name, targets)}")
        architectures(self.arches)

    def _includes_op(self, folder: Folder) -> bool:
        return not self.ops or bool(_plain(self.ops) & {folder.op_name, folder.op_path})


EVERYTHING = Filters()


def architectures(words: Iterable[str]) -> tuple[str, ...]:
    """Concrete names from lists such as `gfx942:xnack-;GFX11-generic`."""
    found: set[str] = set()
    for word in split_names(*words):
        name = processor_of(word)
        if name not in TARGETS:
            raise KreproError(f"unknown architecture {word!r}; {suggest(name, TARGETS)}")
        found.update(TARGETS[name].members)
    return tuple(sorted(found))


def _plain(paths: Iterable[str]) -> set[str]:
    """A shell's completion ends a folder with a slash."""
    return {path.rstrip("/") for path in paths}


def _spellings(folder: Folder) -> set[str]:
    return {folder.path, folder.op_path, folder.op_name}


def _fits(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.removesuffix(".hsaco"))
