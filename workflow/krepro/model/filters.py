"""Selects the folders and objects that a command works on, from flags such as `--ops`."""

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
    """The values of the flags that select part of a workspace. An empty field excludes nothing."""

    ops: tuple[str, ...] = ()  # names or paths of ops
    targets: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # names of objects, where `*` matches any text
    arches: tuple[str, ...] = ()  # each selects every target that serves it, generic or not
    producers: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # folders or ops to exclude

    @property
    def flags(self) -> list[str]:
        """The command-line arguments that give these filters."""
        values_by_flag = {
            "--ops": self.ops,
            "--targets": self.targets,
            "--names": self.names,
            "--arch": self.arches,
            "--producer": self.producers,
            "--without": self.without,
        }
        arguments = []
        for flag, values in values_by_flag.items():
            if values:
                arguments += [flag, ",".join(values)]
        return arguments

    @property
    def needs_workspace(self) -> bool:
        """Whether a flag selects by something that only a workspace's objects have."""
        return bool(self.ops or self.producers or self.without)

    @property
    def wanted_arches(self) -> tuple[str, ...]:
        """The architectures that `--targets` and `--arch` select in a file. None selects all."""
        return architectures([*self.targets, *self.arches])

    def includes_name(self, name: str) -> bool:
        """Return whether `--names` selects the object with this name."""
        return not self.names or any(_matches_name(name, pattern) for pattern in self.names)

    def require_known_names(self, names: Collection[str]) -> None:
        """Raise KreproError if a pattern of `--names` matches none of these object names."""
        for pattern in self.names:
            if not any(_matches_name(name, pattern) for name in names):
                raise KreproError(f"no object is called {pattern!r}; {suggest(pattern, names)}")

    def includes_producer(self, name: str) -> bool:
        """Return whether `--producer` selects a producer. Raise if the flag names an unknown one."""
        wanted = {producer.lower() for producer in self.producers}
        if unknown := wanted - PRODUCERS.keys():
            raise KreproError(
                f"unknown producer {min(unknown)!r}; {suggest(min(unknown), PRODUCERS)}"
            )
        return not wanted or name in wanted

    def includes(self, folder: Folder) -> bool:
        """Return whether a folder is selected by its path. This ignores `producers` and `names`."""
        is_excluded = not _aliases_of(folder).isdisjoint(_strip_slashes(self.without))
        if is_excluded or not self._includes_op(folder):
            return False
        if not (self.targets or self.arches):
            return True
        if folder.target in map(processor_of, self.targets):
            return True
        return not set(architectures(self.arches)).isdisjoint(TARGETS[folder.target].members)

    def with_serving_targets(self, folders: Iterable[Folder]) -> "Filters":
        """Return filters in which a target that no folder has also counts as an architecture.

        So `--targets gfx1200` selects `gfx12-generic`, unless a selected op builds for gfx1200.
        """
        built_targets = {folder.target for folder in folders if self._includes_op(folder)}
        unbuilt_targets = set(map(processor_of, self.targets)) - built_targets
        return replace(self, arches=(*self.arches, *sorted(unbuilt_targets & TARGETS.keys())))

    def among(self, workspace: Workspace, orphans: Iterable[Folder] = ()) -> list[Folder]:
        """Return the selected folders. Raise KreproError for an unknown name or an empty selection."""
        selected = self.matching_folders(workspace, orphans)
        if self.flags and not selected:
            raise KreproError(f"`{' '.join(self.flags)}` leaves no folder to work on; select more")
        return selected

    def matching_folders(
        self, workspace: Workspace, orphans: Iterable[Folder] = ()
    ) -> list[Folder]:
        """Return the selected folders, which may be none. Raise KreproError for an unknown name."""
        folders = [*workspace.folders(), *orphans]
        self.require_known(folders)
        filters = self.with_serving_targets(folders)
        selected = []
        for folder in folders:
            op = workspace.ops.get(folder.op_path)
            producer = op.producer.name if op else ""
            if self.includes_producer(producer) and filters.includes(folder):
                selected.append(folder)
        return selected

    def require_known(self, folders: Collection[Folder]) -> None:
        """Raise KreproError if a filter names an op, folder or target that these folders lack."""
        op_names = {folder.op_name for folder in folders}
        op_paths = {folder.op_path for folder in folders}
        if unknown := _strip_slashes(self.ops) - op_names - op_paths:
            raise KreproError(f"unknown op {min(unknown)!r}; {suggest(min(unknown), op_names)}")

        paths = {folder.path for folder in folders}
        if unknown := _strip_slashes(self.without) - op_names - op_paths - paths:
            advice = suggest(min(unknown), paths)
            raise KreproError(f"--without: unknown folder {min(unknown)!r}; {advice}")

        targets = {folder.target for folder in folders if self._includes_op(folder)}
        for name in sorted(set(map(processor_of, self.targets)) - targets):
            if name not in TARGETS or members_of(targets).isdisjoint(TARGETS[name].members):
                raise KreproError(f"unknown target {name!r}; {suggest(name, targets)}")
        architectures(self.arches)  # This raises for an unknown architecture.

    def _includes_op(self, folder: Folder) -> bool:
        if not self.ops:
            return True
        return not _strip_slashes(self.ops).isdisjoint({folder.op_name, folder.op_path})


EVERYTHING = Filters()


def architectures(words: Iterable[str]) -> tuple[str, ...]:
    """Return the sorted architectures that lists such as `gfx942:xnack-;GFX11-generic` name.

    A generic target stands for all its members. Raise KreproError for an unknown name.
    """
    arches: set[str] = set()
    for word in split_names(*words):
        name = processor_of(word)
        if name not in TARGETS:
            raise KreproError(f"unknown architecture {word!r}; {suggest(name, TARGETS)}")
        arches.update(TARGETS[name].members)
    return tuple(sorted(arches))


def _strip_slashes(paths: Iterable[str]) -> set[str]:
    """Remove the trailing slash that a shell's completion adds to a folder."""
    return {path.rstrip("/") for path in paths}


def _aliases_of(folder: Folder) -> set[str]:
    """Return each name by which `--without` can exclude a folder."""
    return {folder.path, folder.op_path, folder.op_name}


def _matches_name(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern.removesuffix(".hsaco"))
