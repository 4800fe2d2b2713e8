"""Tell the workspace's paths from the toolchain's, the system's and all others."""

import enum
import os
import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from krepro.common.inputs import parents
from krepro.common.tree import Route, Tree

_SYSTEM = "/proc /sys /dev /etc /run /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/share"
_OF_PYTHON = ("bin", "lib", "lib64", "share/zoneinfo")
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_LOADERS_FOLDER = re.compile(r"(/(glibc-hwcaps|tls|x86[-_]64[-\w]*|haswell|xeon_phi|avx512_1))*$")


class Elsewhere(enum.Enum):
    """Where a path lies, if it is no input."""

    FIXED = enum.auto()  # the toolchain's, the system's own, or scratch
    OUTSIDE = enum.auto()


class Area:
    """The part of the file system whose paths are inputs."""

    def __init__(
        self, tree: Tree, reach: Iterable[str], fixed: Iterable[str], borrowed: Iterable[str]
    ) -> None:
        """`reach` is folders whose files are inputs even if they lie outside the workspace.

        `borrowed` folders hold a fixed one. Their place differs by machine, so they are outside.
        """
        self.tree = tree
        self._names = {tree.root: "."}
        for folder in reach:
            if not f"{folder}/".startswith(f"{tree.root}/"):
                name = os.path.relpath(folder, tree.root)
                self._names.setdefault(folder, name)
                self._names.setdefault(os.path.realpath(folder), name)
        python = [sys.prefix, *(f"{sys.base_prefix}/{part}" for part in _OF_PYTHON)]
        self._fixed = _prefixes([*python, str(Path(__file__).parents[2]), *fixed], [tree.root])
        self._system = _prefixes(_SYSTEM.split(), [])
        self._borrowed = _prefixes(borrowed, [tree.root])
        libraries = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        self._libraries = _prefixes(libraries, [])
        self._quiet = self._fixed + _prefixes(_SYSTEM.split(), self._names)
        self._ancestors = {"/"} | {
            folder for prefix in (*self._fixed, tree.root) for folder in parents(prefix)
        }

    def is_plainly_fixed(self, path: str) -> bool:
        """A quick answer for most calls, from the spelling alone."""
        return path.startswith(self._quiet) and "/../" not in path

    def is_on_the_way(self, path: str) -> bool:
        """Whether it is a folder above the workspace or the toolchain, and so must exist."""
        return path in self._ancestors

    def locate(self, path: str) -> Route | Elsewhere:
        real = os.path.realpath(path)
        route = self._route(path)
        # A link of the workspace's may be moved to another fixed file, so what it leads to counts.
        is_linked = route is not None and bool(route.links or route.exits)
        if not is_linked or f"{os.path.normpath(path)}/".startswith(self._fixed + self._borrowed):
            if f"{real}/".startswith(self._fixed):
                return Elsewhere.FIXED
            if f"{real}/".startswith(self._borrowed):
                return Elsewhere.OUTSIDE
        if route := route or self._route(real):
            for link in route.exits:  # from now on, the compile may use the real path
                self._names.setdefault(os.path.realpath(f"{self.tree.root}/{link}"), link)
            return route
        is_the_systems = f"{real}/".startswith(self._system) or _SHARED_LIBRARY.search(real)
        return Elsewhere.FIXED if is_the_systems else Elsewhere.OUTSIDE

    def _route(self, path: str) -> Route | None:
        name = self._name(path)
        route = None if name is None else self.tree.route(name)
        return route if route is not None and self._stays_within(route) else None

    def is_the_loaders(self, path: str) -> bool:
        """Whether a search along this machine's `LD_LIBRARY_PATH` would try it."""
        if not f"{path}/".startswith(self._libraries):
            return False
        folder = os.path.dirname(path) if _SHARED_LIBRARY.search(path) else path.rstrip("/")
        return _LOADERS_FOLDER.sub("", folder) + "/" in self._libraries

    def _name(self, path: str) -> str | None:
        if f"{path}/".startswith(f"{self.tree.root}/"):
            return "." + path.removeprefix(self.tree.root)
        for folder in sorted(self._names, key=len, reverse=True):
            if f"{path}/".startswith(f"{folder}/"):
                return self._names[folder] + path.removeprefix(folder)
        return None

    def _stays_within(self, route: Route) -> bool:
        """A path that leaves by `..` must end within reach, and not back in the workspace."""
        if route.end.split("/")[0] != "..":
            return True
        name = self._name(os.path.normpath(f"{self.tree.root}/{route.end}"))
        return name is not None and name.startswith("..")


def _prefixes(folders: Iterable[str], watched: Collection[str]) -> tuple[str, ...]:
    """Without those that hold a watched folder: /dev must not hide a workspace in /dev/shm."""
    spellings = {spell(each) for each in folders for spell in (os.path.abspath, os.path.realpath)}
    prefixes = (f"{folder}/" for folder in spellings)
    return tuple(each for each in prefixes if not any(f"{x}/".startswith(each) for x in watched))
