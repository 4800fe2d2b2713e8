"""Record which files a compile really reads, with the digest of each at that moment."""

import importlib.util
import os
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder
from importlib.machinery import SourceFileLoader as _SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from krepro.worker.protocol import BuildError, source_digest

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/lib")


class _FreshLoader(_SourceFileLoader):
    """Ignores `__pycache__`, which goes by mtime and so can hold code that the file does not."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class InputRecorder:
    def __init__(self, root: str, import_path: list[str], untracked: Iterable[str]) -> None:
        """`untracked` folders are pinned in another way, or hold only scratch files."""
        self._root = root
        self._import_path = import_path
        self._pinned: list[str] = []
        self._tracked = _prefixes([root, *import_path])
        own = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])]
        # A Python installed under /usr must not hide a workspace in /usr/src.
        self._untracked = tuple(
            prefix for prefix in _prefixes([*own, *untracked]) if not root.startswith(prefix)
        )
        self._digests: dict[str, str | None] = {}
        self._outside: set[str] = set()
        self._edited: set[str] = set()
        self._busy = False

    def start(self) -> None:
        sys.path[:0] = self._import_path
        sys.path_hooks.insert(0, self._finder)
        sys.addaudithook(self._on_event)

    def track(self, folders: Iterable[str]) -> None:
        """Count files in these folders as inputs, even where they lie outside the workspace."""
        self._tracked += _prefixes(folders)

    def add_pinned(self, folders: list[str]) -> None:
        """Import from folders that are pinned as a whole, after the op's own."""
        sys.path[len(self._import_path) : len(self._import_path)] = folders
        self._pinned += folders

    def import_source(self, source: str) -> ModuleType:
        """Import the first file of that name on the import path."""
        paths = [os.path.normpath(f"{each}/{source}") for each in self._import_path + self._pinned]
        return self.import_file(next(filter(os.path.isfile, paths), paths[0]))

    def import_file(self, path: str) -> ModuleType:
        """Import a source under the name that its neighbours would use for it."""
        if not os.path.isfile(path):
            raise BuildError(f"{self._relative(path)} does not exist; correct op.yaml")
        folders = self._import_path + self._pinned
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

    def note(self, path: str) -> None:
        """Count a file as an input. A missing one counts too: its arrival may change the result."""
        path = os.path.abspath(path)
        if path.startswith(self._untracked) or os.path.isdir(path):
            return
        if not path.startswith(self._tracked):
            if not path.startswith(_prefixes(_SYSTEM)) and os.path.isfile(path):
                self._outside.add(path)
            return
        self._busy = True
        try:
            with open(path, "rb") as file:
                digest = source_digest(file.read())
        except OSError:
            digest = None
        finally:
            self._busy = False
        if self._digests.setdefault(path, digest) != digest:
            self._edited.add(path)

    def finish(self) -> dict[str, str | None]:
        """Each input's digest by workspace-relative path; None for a file that must be absent."""
        for path in list(self._digests):
            self.note(path)
            if path.endswith(".py"):
                self._note_shadows(path)
        if self._edited:
            edited = self._relative(min(self._edited))
            raise BuildError(f"{edited} was edited during the compile; run it again")
        return {self._relative(path): digest for path, digest in sorted(self._digests.items())}

    def warnings(self) -> list[str]:
        return [
            f"reads {path}, outside the workspace: a change to it will go unnoticed"
            for path in sorted(self._outside)
        ]

    def _note_shadows(self, module: str) -> None:
        """A new module of the same name, earlier on the import path, would be imported instead."""
        for position, folder in enumerate(self._import_path):
            if module.startswith(folder + "/"):
                name = module[len(folder) + 1 :].split("/")[0].removesuffix(".py")
                for earlier in self._import_path[:position]:
                    self.note(f"{earlier}/{name}.py")
                    self.note(f"{earlier}/{name}/__init__.py")
                return

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self._root)

    def _finder(self, folder: str) -> FileFinder:
        prefix = os.path.abspath(folder) + "/"
        is_tracked = prefix.startswith(self._tracked) and not prefix.startswith(self._untracked)
        if not (is_tracked or prefix.startswith(_prefixes(self._pinned))):
            raise ImportError(folder)
        return FileFinder(
            folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_FreshLoader, [".py"])
        )

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not self._busy:
            path, _, flags = arguments
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                name = os.fsdecode(path)
                if not os.path.basename(name).startswith("<"):  # tracebacks try `<string>`
                    self.note(name)


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.abspath(folder) + "/" for folder in folders)
