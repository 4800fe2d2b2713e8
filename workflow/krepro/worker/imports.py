"""Import from the workspace by name, in the same way on every version of Python.

Python's own finder lists a folder and looks names up in memory. Every import would then depend on the
whole listing, and a failed one on nothing. And what the standard library imports late, or in vain,
differs between versions. So here a folder is asked for one name, and only on a source's behalf.
"""

import builtins
import contextlib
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
from krepro.worker.observation.watch import Watch

_STANDARD = ("<frozen ", sysconfig.get_path("stdlib") + "/")
_INSTALLED = (sysconfig.get_path("purelib") + "/", sysconfig.get_path("platlib") + "/")
_KREPRO = f"{Path(__file__).parents[1]}/"
_LIBRARIES = (*_STANDARD, *_INSTALLED, _KREPRO)
_MACHINERY = ("<frozen importlib.", os.path.dirname(importlib.__file__) + "/", __file__)
_NamespacePath = importlib.import_module("importlib._bootstrap_external")._NamespacePath
_IMPORT_NAME = opcode.opmap["IMPORT_NAME"]


class _FreshLoader(SourceFileLoader):
    """Ignores `__pycache__`, which goes by mtime and so can hold code that the file does not."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


_LOADERS = [*((end, ExtensionFileLoader) for end in EXTENSION_SUFFIXES), (".py", _FreshLoader)]


class _FolderFinder(FileFinder):
    """For one folder of sources. It is a FileFinder so that `pkgutil` can still list it."""

    def __init__(self, folder: str, watch: Watch) -> None:
        super().__init__(folder)
        self._watch = watch

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return self.find(fullname) if "." in fullname or _is_for_a_source(fullname) else None

    def find(self, fullname: str) -> ModuleSpec | None:
        module = os.path.join(self.path, fullname.rpartition(".")[2])
        self._watch.note_import(module)
        for stem in (f"{module}/__init__", module):
            for suffix, loader in _LOADERS:
                if os.path.isfile(stem + suffix):
                    return importlib.util.spec_from_file_location(
                        fullname, stem + suffix, loader=loader(fullname, stem + suffix)
                    )
        return None


class Importer:
    """Imports an op's sources, and tells the watch each name that is asked for."""

    def __init__(self, import_path: list[str], watch: Watch) -> None:
        self._import_path = import_path
        self._watch = watch
        self._library_path = (_KREPRO, *(f"{folder}/" for folder in sys.path))
        self._libraries: list[str] = []
        self._asked: set[tuple[str, ...]] = set()
        self.environment = dict(os.environ)  # as it was before any source ran

    def start(self) -> None:
        sys.path[:0] = self._import_path
        sys.path_hooks.insert(0, self._finder_for)
        sys.meta_path.append(self)
        plain_import = builtins.__import__
        plain_import_module = importlib.import_module

        def noted_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            is_by_the_interpreter = fromlist == []
            if not (level or is_by_the_interpreter):
                self._ask(name, sys._getframe(1))
            return plain_import(name, globals, locals, fromlist, level)

        @functools.wraps(plain_import_module)
        def noted_import_module(name: str, package: str | None = None) -> ModuleType:
            self._ask(name, sys._getframe(1))
            return plain_import_module(name, package)

        vars(builtins)["__import__"] = noted_import
        vars(importlib)["import_module"] = noted_import_module

    def add_library(self, folders: list[str]) -> None:
        """Import from a library's folders, which one digest covers, after the op's own."""
        sys.path[len(self._import_path) : len(self._import_path)] = folders
        self._libraries += folders

    def import_source(self, source: str) -> ModuleType:
        """Import the first file of that name on the import path."""
        self.environment = dict(os.environ)
        paths = [
            os.path.normpath(f"{each}/{source}") for each in self._import_path + self._libraries
        ]
        return self.import_file(next(filter(os.path.isfile, paths), paths[0]))

    def import_file(self, path: str) -> ModuleType:
        """Import a source under the name that its neighbours would use for it."""
        if not os.path.isfile(path):
            raise BuildError(f"{os.path.relpath(path)} does not exist; correct op.yaml")
        self._watch.note_import(path.removesuffix(".py"))
        folders = self._import_path + self._libraries
        base = next((folder for folder in folders if path.startswith(folder + "/")), None)
        name = path[len(base) + 1 : -len(".py")].replace("/", ".") if base else Path(path).stem
        if "." in name and base:
            return importlib.import_module(name)
        if getattr(sys.modules.get(name), "__file__", None) == path:
            return sys.modules[name]
        if name in sys.modules:
            name = f"krepro_op_{name}"  # a source called `copy.py` must not replace the library's
        spec = importlib.util.spec_from_file_location(name, path, loader=_FreshLoader(name, path))
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The last resort: a library's import of a source, or a folder with no `__init__.py`."""
        if path is None and _is_the_standard_librarys(fullname):
            return None
        portions = []
        for finder in filter(None, map(self._finder_in, sys.path if path is None else path)):
            if found := finder.find(fullname):
                return found
            folder = os.path.join(finder.path, fullname.rpartition(".")[2])
            if os.path.isdir(folder):
                portions.append(folder)
        if not portions:
            return None
        namespace = ModuleSpec(fullname, None, is_package=True)
        # Python's own type: it follows changes to `sys.path`, and `importlib.resources` insists on it.
        namespace.submodule_search_locations = _NamespacePath(fullname, portions, self.find_spec)
        return namespace

    def _ask(self, name: str, frame: FrameType) -> None:
        """Ask for a module even if it is loaded: on another Python it may not be."""
        if not _speaks_for_a_source(frame):
            return
        name = name.partition(".")[0]
        question = (name, *map(str, sys.path))
        if name not in ("", "krepro") and question not in self._asked:
            self._asked.add(question)
            for finder in map(self._finder_in, sys.path):
                if finder is None or finder.find_spec(name):
                    return

    def _finder_for(self, entry: str) -> _FolderFinder:
        folder = os.path.join(os.getcwd(), entry)
        if f"{folder}/".startswith(self._library_path) or _is_in_an_archive(folder):
            raise ImportError(entry)
        return _FolderFinder(folder, self._watch)

    def _finder_in(self, entry: object) -> _FolderFinder | None:
        with contextlib.suppress(ImportError):
            return self._finder_for(entry) if isinstance(entry, str) else None
        return None


def is_a_source(file: str) -> bool:
    """Return whether code from this file is an op's own, and not Python's or a package's."""
    return not file.startswith(_LIBRARIES)


def _speaks_for_a_source(frame: FrameType) -> bool:
    code = frame.f_code
    return code is Importer.import_file.__code__ or is_a_source(code.co_filename)


def _importing_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_MACHINERY):
        if _speaks_for_a_source(frame):
            break
        frame = frame.f_back
    return frame


def _is_private_to_python(name: str) -> bool:
    """The interpreter imports such modules, like `_strptime`, in its caller's frame."""
    return name.startswith("_") and name in sys.stdlib_module_names


def _is_for_a_source(name: str) -> bool:
    return not _is_private_to_python(name) and _speaks_for_a_source(_importing_frame())


def _is_the_standard_librarys(name: str) -> bool:
    """Its import statements. A name that `pickle` or `runpy` was given may well be a source's."""
    frame = _importing_frame()
    file = frame.f_code.co_filename
    is_standard = file.startswith(_STANDARD) and not file.startswith(_INSTALLED)
    is_a_statement = frame.f_code.co_code[frame.f_lasti] == _IMPORT_NAME
    return _is_private_to_python(name) or (is_standard and is_a_statement)


def _is_in_an_archive(folder: str) -> bool:
    names_one = any(part.endswith((".zip", ".whl", ".egg")) for part in folder.split("/"))
    return names_one and not os.path.isdir(folder)
