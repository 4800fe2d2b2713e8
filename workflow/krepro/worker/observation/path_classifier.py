"""Decide whether a path belongs to the workspace, the toolchain, a library or the host."""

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
# The dynamic loader also tries these subfolders of each folder on its search path.
_LOADER_SUBFOLDERS = re.compile(
    r"(/(glibc-hwcaps|tls|x86[-_]64[-\w]*|haswell|xeon_phi|avx512_1))*$"
)


class Region(enum.Enum):
    """The part of the file system that a path outside the workspace belongs to."""

    TOOLCHAIN = enum.auto()  # includes its Python, krepro itself and the scratch folder
    LIBRARY = enum.auto()  # covered by a library's digest
    HOST = enum.auto()  # everything else


class PathClassifier:
    """Classifies the absolute paths that one group's compiles access.

    `input_folders` are folders whose files count as inputs even if they are outside the workspace.
    """

    def __init__(
        self,
        tree: Tree,
        *,
        input_folders: Iterable[str],
        scratch: str,
        libraries: dict[str, list[LibraryFile]],
        unpinned_packages: Iterable[str],
    ) -> None:
        self.tree = tree
        # Maps each absolute folder that holds inputs to its name from the workspace's root.
        self._folder_names = {tree.root: "."}
        for folder in input_folders:
            if not f"{folder}/".startswith(f"{tree.root}/"):
                name = os.path.relpath(folder, tree.root)
                self._folder_names.setdefault(folder, name)
                self._folder_names.setdefault(os.path.realpath(folder), name)

        python = [SITE_PACKAGES, _STANDARD_LIBRARY, sys.executable, f"{sys.prefix}/pyvenv.cfg"]
        self._toolchain = _prefixes([*python, str(Path(__file__).parents[2]), scratch], tree.root)
        unpinned = [f"{SITE_PACKAGES}/{name}" for name in unpinned_packages]
        self._unpinned = _prefixes([*unpinned, f"{_STANDARD_LIBRARY}/site-packages"], tree.root)
        self._virtualenv = _prefixes([sys.prefix], tree.root)  # It may be inside the workspace.
        self._libraries = _prefixes(libraries, tree.root)
        self._library_paths = _real_paths_in(libraries)
        search_path = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        self._search_path = _prefixes(search_path, None)
        self._ancestors = {"/"}
        for path in (*self._toolchain, *self._libraries, *self._library_paths, tree.root):
            self._ancestors.update(parents(path.rstrip("/")))

    def local_paths(self) -> list[str]:
        """Return the folders of this machine whose names must not reach an object or a lock."""
        prefixes = (*self._toolchain, *self._virtualenv, *self._libraries)
        return [*self._folder_names, *(prefix.rstrip("/") for prefix in prefixes)]

    def has_toolchain_prefix(self, path: str) -> bool:
        """Return whether a path is in the toolchain, judging by its text alone.

        This is the fast path, which decides most calls without touching the file system.
        """
        is_inside = f"{path}/".startswith(self._toolchain) and "/../" not in path
        return is_inside and not f"{path}/".startswith(self._unpinned)

    def is_ancestor(self, path: str) -> bool:
        """Return whether a path is a folder above the workspace, the toolchain or a library."""
        return path in self._ancestors

    def classify(self, path: str) -> Route | Region:
        """Return the route to a path in the workspace, or the region of a path outside it."""
        real = os.path.realpath(path)
        route = self._route_to(path)
        # A link in the workspace can be pointed elsewhere, so the link and its target are inputs.
        is_linked = route is not None and bool(route.links or route.exits)
        normalized = f"{os.path.normpath(path)}/"
        partly_pinned = self._virtualenv + self._libraries
        if not is_linked or normalized.startswith(self._toolchain + partly_pinned):
            if f"{real}/".startswith(self._unpinned):
                return Region.HOST
            if f"{real}/".startswith(self._toolchain):
                return Region.TOOLCHAIN
            if real in self._library_paths:
                return Region.LIBRARY
            if f"{real}/".startswith(partly_pinned) or normalized.startswith(partly_pinned):
                return Region.HOST

        route = route or self._route_to(real)
        if route is None:
            return Region.HOST
        # From here on, the compile may also use the real path of a link that leaves the workspace.
        for link in route.exits:
            self._folder_names.setdefault(os.path.realpath(f"{self.tree.root}/{link}"), link)
        return route

    def library_listing(self, folder: str) -> tuple[str, ...]:
        """Return the sorted names in a library's folder that the library's digest covers."""
        names = []
        for name in sorted(os.listdir(folder)):
            real = os.path.realpath(f"{folder}/{name}")
            if real in self._library_paths:
                names.append(name + FOLDER_MARK if os.path.isdir(real) else name)
        return tuple(names)

    def is_on_the_search_path(self, path: str) -> bool:
        """Return whether a search along this machine's `LD_LIBRARY_PATH` would try a path."""
        if not f"{path}/".startswith(self._search_path):
            return False
        folder = os.path.dirname(path) if _SHARED_LIBRARY.search(path) else path.rstrip("/")
        return _LOADER_SUBFOLDERS.sub("", folder) + "/" in self._search_path

    def _route_to(self, path: str) -> Route | None:
        """Return the route to an absolute path, or None if it is in no folder that holds inputs."""
        name = self._relative_name(path)
        if name is None:
            return None
        route = self.tree.route(name)
        return route if self._ends_in_an_input_folder(route) else None

    def _relative_name(self, path: str) -> str | None:
        """Return a path's name from the workspace's root, or None if it is in no input folder."""
        if f"{path}/".startswith(f"{self.tree.root}/"):
            return "." + path.removeprefix(self.tree.root)
        for folder in sorted(self._folder_names, key=len, reverse=True):
            if f"{path}/".startswith(f"{folder}/"):
                return self._folder_names[folder] + path.removeprefix(folder)
        return None

    def _ends_in_an_input_folder(self, route: Route) -> bool:
        """Return whether the end of a route can be recorded as an input.

        A route that leaves the workspace by `..` must end in one of the input folders outside it,
        and not back in the workspace.
        """
        if route.end.split("/")[0] != "..":
            return True
        name = self._relative_name(os.path.normpath(f"{self.tree.root}/{route.end}"))
        return name is not None and name.startswith("..")


def _prefixes(folders: Iterable[str], workspace_root: str | None) -> tuple[str, ...]:
    """Return the absolute path and the real path of each folder, with a final slash.

    A folder that contains the workspace is left out.
    """
    prefixes = set()
    for folder in folders:
        prefixes.update([f"{os.path.abspath(folder)}/", f"{os.path.realpath(folder)}/"])
    if workspace_root is None:
        return tuple(prefixes)
    return tuple(prefix for prefix in prefixes if not f"{workspace_root}/".startswith(prefix))


def _real_paths_in(libraries: dict[str, list[LibraryFile]]) -> Collection[str]:
    """Return the real paths of the libraries' files, and of the folders that hold those files."""
    paths: set[str] = set()
    for library, files in libraries.items():
        folders = {""}
        for file in files:
            paths.add(file.real_path)
            folders.update(parents(file.name))
        paths.update(os.path.realpath(f"{library}/{folder}") for folder in folders)
    return paths
