"""Tell the workspace's paths from the toolchain's, the system's and all others."""

import enum
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from krepro.worker.inputs import Route, Tree, parents

_SYSTEM = "/proc /sys /dev /etc /run /bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/share"
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")


class Elsewhere(enum.Enum):
    PINNED = enum.auto()  # by other means, or the system's own, or scratch
    OUTSIDE = enum.auto()


class Area:
    def __init__(self, tree: Tree, reach: Iterable[str], pinned: Iterable[str]) -> None:
        """`reach` is folders whose files are inputs even if they lie outside the workspace."""
        self.tree = tree
        self._names = {tree.root: "."}
        for folder in reach:
            if not f"{folder}/".startswith(f"{tree.root}/"):
                name = os.path.relpath(folder, tree.root)
                self._names.setdefault(folder, name)
                self._names.setdefault(os.path.realpath(folder), name)
        own = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), *pinned]
        own += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        self._pinned = self._prefixes(own)
        self._system = self._prefixes(_SYSTEM.split())
        self._quiet = self._pinned + self._system
        self._ancestors = {"/"} | {
            folder for prefix in (*self._pinned, tree.root) for folder in parents(prefix)
        }

    def is_plainly_pinned(self, path: str) -> bool:
        """A quick answer for most calls, from the spelling alone."""
        return path.startswith(self._quiet) and "/../" not in path

    def is_on_the_way(self, path: str) -> bool:
        """Whether it is a folder above the workspace or the toolchain, and so must exist."""
        return path in self._ancestors

    def locate(self, path: str) -> Route | Elsewhere:
        real = os.path.realpath(path)
        if f"{real}/".startswith(self._pinned):
            return Elsewhere.PINNED
        for spelling in (path, real):
            name = self._name(spelling)
            route = None if name is None else self.tree.route(name)
            if route is not None and self._stays_within(route):
                for link in route.exits:  # from now on, the compile may use the real path
                    self._names.setdefault(os.path.realpath(f"{self.tree.root}/{link}"), link)
                return route
        is_the_systems = f"{real}/".startswith(self._system) or _SHARED_LIBRARY.search(real)
        return Elsewhere.PINNED if is_the_systems else Elsewhere.OUTSIDE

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

    def _prefixes(self, folders: Iterable[str]) -> tuple[str, ...]:
        """A Python that is installed under /usr must not hide a workspace in /usr/src."""
        spellings = {
            spell(each) for each in folders for spell in (os.path.abspath, os.path.realpath)
        }
        prefixes = (f"{folder}/" for folder in spellings)
        return tuple(each for each in prefixes if not f"{self.tree.root}/".startswith(each))
