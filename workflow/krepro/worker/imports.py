"""Import an op's sources so that the recorded inputs are the same on every version of Python.

Python's own finder lists a folder and looks names up in that listing. Every import would then depend
on the whole listing, and a failed import on nothing. Versions of Python also differ in which modules
the standard library imports late, or tries to import. So the finders here search a folder for one
name at a time, and only when an op's own code imports that name.
"""

import builtins
import functools
import importlib
import importlib.util
import opcode
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from krepro.worker.errors import BuildError
from krepro.worker.observation.client import ObserverClient
from krepro.worker.skipped_init import SkippedPackages

# Prefixes of file names, which tell whose code a frame runs.
_STANDARD_LIBRARY = ("<frozen ", sysconfig.get_path("stdlib") + "/")
_SITE_PACKAGES = (sysconfig.get_path("purelib") + "/", sysconfig.get_path("platlib") + "/")
_KREPRO = f"{Path(__file__).parents[1]}/"
_NOT_OP_CODE = (*_STANDARD_LIBRARY, *_SITE_PACKAGES, _KREPRO)
_IMPORT_MACHINERY = ("<frozen importlib.", os.path.dirname(importlib.__file__) + "/", __file__)

_NamespacePath = importlib.import_module("importlib._bootstrap_external")._NamespacePath
_IMPORT_NAME = opcode.opmap["IMPORT_NAME"]


class _UncachedLoader(SourceFileLoader):
    """A loader that ignores `__pycache__`, which trusts mtimes and so can hold outdated code."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


_LOADERS = [
    *((suffix, ExtensionFileLoader) for suffix in EXTENSION_SUFFIXES),
    (".py", _UncachedLoader),
]


class _FolderFinder(FileFinder):
    """Finds modules in one folder of sources, without listing the folder.

    It derives from FileFinder so that `pkgutil` can still enumerate the folder's modules.
    """

    def __init__(self, folder: str, observer: ObserverClient) -> None:
        super().__init__(folder)
        self._observer = observer

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        """Search for a submodule, or for a top-level module that an op's code imports."""
        if "." in fullname or _is_imported_by_op_code(fullname):
            return self.search(fullname)
        return None

    def search(self, fullname: str) -> ModuleSpec | None:
        """Record a search for a module, and return the module's spec if this folder has it."""
        module_path = os.path.join(self.path, fullname.rpartition(".")[2])
        self._observer.record_import(module_path)
        for stem in (f"{module_path}/__init__", module_path):
            for suffix, loader in _LOADERS:
                if os.path.isfile(stem + suffix):
                    return importlib.util.spec_from_file_location(
                        fullname, stem + suffix, loader=loader(fullname, stem + suffix)
                    )
        return None


class Importer:
    """Imports an op's sources, and reports each search for a module to the observer."""

    def __init__(
        self, import_path: list[str], packages_to_skip: Sequence[str], observer: ObserverClient
    ) -> None:
        self._import_path = import_path
        self._packages_to_skip = packages_to_skip
        self.skipped = SkippedPackages(is_op_source)
        self._observer = observer
        self._toolchain_path = (_KREPRO, *(f"{folder}/" for folder in sys.path))
        self._library_folders: list[str] = []
        self._recorded_searches: set[tuple[str, ...]] = set()
        self.environment = dict(os.environ)  # the variables as they were before any source ran

    def install(self) -> None:
        """Put the op's folders on `sys.path`, and hook into Python's import system."""
        sys.path[:0] = self._import_path
        sys.path_hooks.insert(0, self._path_hook)
        sys.meta_path.append(self)
        real_import = builtins.__import__
        real_import_module = importlib.import_module

        def recording_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            # An import from C code passes an empty list, which an import statement never does.
            is_from_c_code = fromlist == []
            if not (level or is_from_c_code):
                self._record_search(name, sys._getframe(1))
            return real_import(name, globals, locals, fromlist, level)

        @functools.wraps(real_import_module)
        def recording_import_module(name: str, package: str | None = None) -> ModuleType:
            self._record_search(name, sys._getframe(1))
            return real_import_module(name, package)

        vars(builtins)["__import__"] = recording_import
        vars(importlib)["import_module"] = recording_import_module

    def add_library(self, folders: list[str]) -> None:
        """Put a library's folders, which its digest covers, on `sys.path` after the op's folders."""
        position = len(self._import_path)
        sys.path[position:position] = folders
        self._library_folders += folders

    def import_source(self, source: str) -> ModuleType:
        """Import the op's source, from the first folder on the import path that has such a file."""
        self.environment = dict(os.environ)
        for package in self._packages_to_skip:
            self._skip_init(package)
            self.skipped.require_effect(package)
        folders = self._import_path + self._library_folders
        candidates = [os.path.normpath(f"{folder}/{source}") for folder in folders]
        return self.import_file(next(filter(os.path.isfile, candidates), candidates[0]))

    def import_file(self, path: str) -> ModuleType:
        """Import a file under the module name that the op's other sources would use for it."""
        if not os.path.isfile(path):
            raise BuildError(f"{os.path.relpath(path)} does not exist; correct op.yaml")
        self._observer.record_import(path.removesuffix(".py"))
        name = self._module_name(path)
        if name is None:
            name = Path(path).stem
        elif "." in name:
            return importlib.import_module(name)
        if getattr(sys.modules.get(name), "__file__", None) == path:
            return sys.modules[name]
        if name in sys.modules:
            # A source that is called `copy.py` must not replace the standard library's module.
            name = f"krepro_op_{name}"
        loader = _UncachedLoader(name, path)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module that all other finders have missed. Python calls this via `sys.meta_path`.

        That is an op's module that a library imports, or a package without an `__init__.py`.
        """
        if path is None and _is_imported_by_the_standard_library(fullname):
            return None
        portions = []
        for entry in sys.path if path is None else path:
            finder = self._finder_for(entry)
            if finder is None:
                continue
            if spec := finder.search(fullname):
                return spec
            folder = os.path.join(finder.path, fullname.rpartition(".")[2])
            if os.path.isdir(folder):
                portions.append(folder)
        if not portions:
            return None
        namespace = ModuleSpec(fullname, None, is_package=True)
        # Python's own type follows changes to `sys.path`, and `importlib.resources` requires it.
        namespace.submodule_search_locations = _NamespacePath(fullname, portions, self.find_spec)
        return namespace

    def _module_name(self, path: str) -> str | None:
        """Return a file's name for `import`, or None if no folder on the path holds it."""
        # A library comes first, so its modules have the same names inside the workspace and outside.
        # The op's own files keep their names, even if a library holds the op's folder.
        op_folder = f"{self._import_path[0]}/"
        apart = [part for part in self._library_folders if not op_folder.startswith(f"{part}/")]
        folders = apart + self._import_path + self._library_folders
        for folder in folders:
            if path.startswith(f"{folder}/"):
                return path[len(folder) + 1 : -len(".py")].replace("/", ".")
        # The file and its folder may be named through different links.
        real_path = Path(path).parent.resolve() / Path(path).stem
        for folder in folders:
            if real_path.is_relative_to(real_folder := os.path.realpath(folder)):
                return ".".join(real_path.relative_to(real_folder).parts)
        return None

    def _skip_init(self, package: str) -> None:
        """Load a package and its parents without running their `__init__.py` files."""
        if parent := package.rpartition(".")[0]:
            self._skip_init(parent)
        if package in self.skipped.has_init:
            return
        if package in sys.modules:
            raise BuildError(f"skip_init: the toolchain has imported {package} already; remove it")
        spec = importlib.util.find_spec(package)
        if spec is None or spec.submodule_search_locations is None:
            raise BuildError(
                f"skip_init: there is no package {package}; correct the name, "
                "or add the folder that holds it to `import_path`"
            )
        self.skipped.load(spec)

    def _record_search(self, name: str, caller: FrameType) -> None:
        """Search the op's folders for a module that its code imports, so that the search is recorded.

        This happens even for a module that is already loaded, because on another version of Python
        the module may not be loaded yet.
        """
        if not _runs_op_code(caller):
            return
        top_level = name.partition(".")[0]
        search = (top_level, *map(str, sys.path))
        if top_level in ("", "krepro") or search in self._recorded_searches:
            return
        self._recorded_searches.add(search)
        for entry in sys.path:
            finder = self._finder_for(entry)
            if finder is None or finder.find_spec(top_level):
                return

    def _finder_for(self, entry: object) -> _FolderFinder | None:
        """Return the finder for an entry of `sys.path`, or None if Python's own finders handle it."""
        if not isinstance(entry, str):
            return None
        folder = os.path.join(os.getcwd(), entry)
        if f"{folder}/".startswith(self._toolchain_path) or _is_in_an_archive(folder):
            return None
        return _FolderFinder(folder, self._observer)

    def _path_hook(self, entry: str) -> _FolderFinder:
        """Return the finder for an entry, or raise ImportError as `sys.path_hooks` requires."""
        finder = self._finder_for(entry)
        if finder is None:
            raise ImportError(entry)
        return finder


def is_op_source(file: str) -> bool:
    """Return whether the code in a file is an op's own, and not Python's, a package's or krepro's."""
    return not file.startswith(_NOT_OP_CODE)


def _runs_op_code(frame: FrameType) -> bool:
    """Return whether a frame runs an op's code, or imports a source on the op's behalf."""
    code = frame.f_code
    is_on_its_behalf = code is Importer.import_file.__code__ or code is Importer._skip_init.__code__
    return is_on_its_behalf or is_op_source(code.co_filename)


def _importing_frame() -> FrameType:
    """Return the frame that started the current import."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_IMPORT_MACHINERY):
        if _runs_op_code(frame):
            break
        frame = frame.f_back
    return frame


def _is_private_to_python(name: str) -> bool:
    """Return whether a module is internal to the standard library, such as `_strptime`.

    The interpreter imports such a module in its caller's frame, so the frame proves nothing.
    """
    return name.startswith("_") and name in sys.stdlib_module_names


def _is_imported_by_op_code(name: str) -> bool:
    return not _is_private_to_python(name) and _runs_op_code(_importing_frame())


def _is_imported_by_the_standard_library(name: str) -> bool:
    """Return whether the standard library imports a module for its own use.

    Only its import statements count. A name that `pickle` or `runpy` was given may be an op's module.
    """
    frame = _importing_frame()
    file = frame.f_code.co_filename
    is_standard = file.startswith(_STANDARD_LIBRARY) and not file.startswith(_SITE_PACKAGES)
    is_import_statement = frame.f_code.co_code[frame.f_lasti] == _IMPORT_NAME
    return _is_private_to_python(name) or (is_standard and is_import_statement)


def _is_in_an_archive(folder: str) -> bool:
    has_archive_suffix = any(part.endswith((".zip", ".whl", ".egg")) for part in folder.split("/"))
    return has_archive_suffix and not os.path.isdir(folder)
