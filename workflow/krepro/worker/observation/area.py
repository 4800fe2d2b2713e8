"""Tell the workspace's paths from those of the toolchain, the libraries and the host."""

import enum
import os
import re
import sys
import sysconfig
from collections.abc import Collection, Iterable
from pathlib import Path

from krepro.common.input_tree import Route, Tree
from krepro.common.inputs import FOLDER_MARK, parents
from krepro.common.libraries import LibraryFile

SITE_PACKAGES = sysconfig.get_path("purelib")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_LOADERS_FOLDER = re.compile(r"(/(glibc-hwcaps|tls|x86[-_]64[-\w]*|haswell|xeon_phi|avx512_1))*$")


class Elsewhere(enum.Enum):
    """Where a path lies, if it is not in the workspace."""

    TOOLCHAIN = enum.auto()  # with its Python, krepro itself and the scratch folder
    LIBRARY = enum.auto()  # a library's digest covers it
    HOST = enum.auto()


class Area:
    """The file system, divided by what vouches for each part."""

    def __init__(
        self,
        tree: Tree,
        *,
        reach: Iterable[str],
        scratch: str,
        libraries: dict[str, list[LibraryFile]],
        unpinned_packages: Iterable[str],
    ) -> None:
        """`reach` is the folders whose files are inputs even if they lie outside the workspace."""
        self.tree = tree
        self._names = {tree.root: "."}
        for folder in reach:
            if not f"{folder}/".startswith(f"{tree.root}/"):
                name = os.path.relpath(folder, tree.root)
                self._names.setdefault(folder, name)
                self._names.setdefault(os.path.realpath(folder), name)

        python = [SITE_PACKAGES, _STANDARD_LIBRARY, sys.executable, f"{sys.prefix}/pyvenv.cfg"]
        self._toolchain = _prefixes([*python, str(Path(__file__).parents[2]), scratch], tree.root)
        unpinned = [f"{SITE_PACKAGES}/{name}" for name in unpinned_packages]
        self._unpinned = _prefixes([*unpinned, f"{_STANDARD_LIBRARY}/site-packages"], tree.root)
        self._environment = _prefixes([sys.prefix], tree.root)  # it may lie in the workspace
        self._libraries = _prefixes(libraries, tree.root)
        self._library_paths = _paths_of(libraries)
        search_path = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        self._search_path = _prefixes(search_path, None)
        places = (*self._toolchain, *self._libraries, *self._library_paths, tree.root)
        self._ancestors = {"/"} | {
            folder for place in places for folder in parents(place.rstrip("/"))
        }

    def places(self) -> list[str]:
        """Return the folders of this machine whose names must not reach an object or a lock."""
        prefixes = (*self._toolchain, *self._environment, *self._libraries)
        return [*self._names, *(prefix.rstrip("/") for prefix in prefixes)]

    def is_plainly_the_toolchains(self, path: str) -> bool:
        """Answer for most calls quickly, from the spelling alone."""
        is_inside = f"{path}/".startswith(self._toolchain) and "/../" not in path
        return is_inside and not f"{path}/".startswith(self._unpinned)

    def is_on_the_way(self, path: str) -> bool:
        """Return whether it is a folder above the workspace, the toolchain or a library."""
        return path in self._ancestors

    def locate(self, path: str) -> Route | Elsewhere:
        """Return the route to a path of the workspace, or else where it lies."""
        real = os.path.realpath(path)
        route = self._route(path)
        # A link of the workspace's may be moved to another file, so what it leads to counts.
        is_linked = route is not None and bool(route.links or route.exits)
        spelling = f"{os.path.normpath(path)}/"
        pinned_in_part = self._environment + self._libraries
        if not is_linked or spelling.startswith(self._toolchain + pinned_in_part):
            if f"{real}/".startswith(self._unpinned):
                return Elsewhere.HOST
            if f"{real}/".startswith(self._toolchain):
                return Elsewhere.TOOLCHAIN
            if real in self._library_paths:
                return Elsewhere.LIBRARY
            if f"{real}/".startswith(pinned_in_part) or spelling.startswith(pinned_in_part):
                return Elsewhere.HOST
        if route := route or self._route(real):
            for link in route.exits:  # from now on, the compile may use the real path
                self._names.setdefault(os.path.realpath(f"{self.tree.root}/{link}"), link)
            return route
        return Elsewhere.HOST

    def library_listing(self, folder: str) -> tuple[str, ...]:
        """Return the sorted names in a library's folder, as far as its digest covers them."""
        paths = {name: os.path.realpath(f"{folder}/{name}") for name in sorted(os.listdir(folder))}
        return tuple(
            name + FOLDER_MARK if os.path.isdir(path) else name
            for name, path in paths.items()
            if path in self._library_paths
        )

    def is_on_the_search_path(self, path: str) -> bool:
        """Return whether a search along this machine's `LD_LIBRARY_PATH` would try it."""
        if not f"{path}/".startswith(self._search_path):
            return False
        folder = os.path.dirname(path) if _SHARED_LIBRARY.search(path) else path.rstrip("/")
        return _LOADERS_FOLDER.sub("", folder) + "/" in self._search_path

    def _route(self, path: str) -> Route | None:
        name = self._name(path)
        route = None if name is None else self.tree.route(name)
        return route if route is not None and self._stays_within(route) else None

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


def _prefixes(folders: Iterable[str], root: str | None) -> tuple[str, ...]:
    """Return each folder's spellings with a final slash, but none that holds the workspace."""
    spellings = {spell(each) for each in folders for spell in (os.path.abspath, os.path.realpath)}
    prefixes = (f"{folder}/" for folder in spellings)
    return tuple(each for each in prefixes if root is None or not f"{root}/".startswith(each))


def _paths_of(libraries: dict[str, list[LibraryFile]]) -> Collection[str]:
    """Return the real paths of the libraries' files, and of the folders that hold them."""
    paths: set[str] = set()
    for library, files in libraries.items():
        paths.update(file.real_path for file in files)
        folders = {"", *(folder for file in files for folder in parents(file.name))}
        paths.update(os.path.realpath(f"{library}/{folder}") for folder in folders)
    return paths
