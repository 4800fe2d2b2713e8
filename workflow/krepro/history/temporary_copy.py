"""A commit, or the working tree, in a temporary folder."""

import contextlib
import functools
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from krepro.common.digests import sha256, source_digest
from krepro.common.input_tree import Tree, input_digest
from krepro.common.inputs import FOLDER_MARK, Input, Inputs, Kind, bare_name, join, parents
from krepro.history.revisions import History
from krepro.model import op
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present, remove, write_atomically
from krepro.storage.git import File, repository_of

# Room for inputs that lie above the workspace. The space and the accent test the toolchain too.
_ASIDE = "1/2/3/4/5/6/7/8/another pläce"
_LFS_POINTER = re.compile(rb"version https://git-lfs\.\S+\noid sha256:([0-9a-f]{64})\n")
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


@contextlib.contextmanager
def aside(
    history: History, commit: str | None, op_paths: Iterable[str], *, with_rows: bool = False
) -> Iterator["Copy"]:
    with tempfile.TemporaryDirectory(prefix="krepro-", ignore_cleanup_errors=True) as top:
        yield Copy(Path(top), history, commit, op_paths, with_rows=with_rows)


class Copy(Workspace):
    """A workspace in a temporary folder, with only the named ops.

    A file arrives when it is read, or when `fill` brings them all.
    """

    def __init__(
        self,
        top: Path,
        history: History,
        commit: str | None,
        op_paths: Iterable[str],
        *,
        with_rows: bool,
    ) -> None:
        self.top = top.resolve()
        self._history = history
        self.commit = commit
        self.is_current = commit is None
        self._op_paths = sorted(op_paths)
        self._with_rows = with_rows
        self._from_lfs: set[str] = set()  # by their real paths
        (top / _ASIDE).mkdir(parents=True)
        super().__init__(top / _ASIDE)
        self.home = history.workspace.root
        self.borrowed: list[str] = []

    @functools.cached_property
    def ops(self) -> dict[str, Op]:
        return {
            path: op.read(
                path, self.params, self, with_rows=self._with_rows, is_old=not self.is_current
            )
            for path in self._op_paths
            if self.read(f"{path}/{op.FILE}") is not None
        }

    def folders_with_a_lock(self) -> list[Folder]:
        return self._history.folders(self.commit)

    def read(self, path: str) -> bytes | None:
        path = posixpath.normpath(path)
        content = super().read(path)
        if content is None and (content := self._history.read(self.commit, path)) is not None:
            content = self._without_lfs(path, content)
            self._write(path, content)
        return content

    def files_in(self, folder: str) -> list[str]:
        return self._history.files_in(self.commit, folder)

    def holds(self, path: str) -> bool:
        """False where a link leads out of the copy."""
        return Path(os.path.realpath(self.root / path)).is_relative_to(self.top)

    def is_from_lfs(self, path: str) -> bool:
        """Return whether the commit has only the file's digest, for Git LFS."""
        return os.path.realpath(self.root / path) in self._from_lfs

    def fill(self, recorded: Inputs) -> None:
        """Bring the whole workspace. `recorded` only says how much is needed from above it."""
        if self.commit is None:
            self._copy_folder(Tree(str(self.home), self.outputs), ".")
            self._link_surroundings(recorded)
            return
        self._unpack(self._history.git.export(self.commit))
        above = {path for each in recorded for path in self._above(each)}
        self._unpack(self._history.git.export(self.commit, sorted(above)))
        if (prefix := self._history.git.prefix) and self.holds("../" * prefix.count("/")):
            self._write("../" * prefix.count("/") + ".git", b"")  # where the repository starts

    def borrow(self, recorded: Inputs) -> None:
        """Take from the working tree what git does not hold, if it has the recorded digest."""
        for path, kind, value in sorted(recorded):
            if kind is Kind.FOLDER and self.holds(path) and not os.path.lexists(self.root / path):
                (self.root / path).resolve().mkdir(parents=True)
            elif kind is Kind.FILE and self.read(path) is None:
                content = read_if_present(self.home / path)
                if content is not None and value in (input_digest(content), source_digest(content)):
                    self._write(path, content)
                    self.borrowed.append(path)

    def detach(self, recorded: Inputs) -> None:
        """Point each link out of the copy at a copy of the inputs behind it, for a confined compile."""
        outside = [each for each in sorted(recorded) if not self.holds(each.path)]
        files = {each.path: self.read(each.path) for each in outside if each.kind is Kind.FILE}
        programs = {path for path in files if os.access(self.root / path, os.X_OK)}
        ways = {path for each in outside for path in (*parents(each.path), each.path)}
        for number, path in enumerate(sorted(ways)):
            is_an_exit = self.holds(posixpath.dirname(path)) and not self.holds(path)
            if is_an_exit and (self.root / path).is_symlink():
                name = (self.root / path).resolve().name  # a source may read a version from it
                _link(self.root / path, self.top / f"outside{number}" / name)
        for path, kind, names in outside:
            if kind in (Kind.FOLDER, Kind.LISTING):
                self._make_folder(path)
            for name in names if kind is Kind.LISTING else ():
                if name.endswith(FOLDER_MARK):
                    self._make_folder(join(path, bare_name(name)))
                else:
                    files.setdefault(join(path, bare_name(name)), b"")
        for path, content in files.items():
            self._write(path, content or b"", is_program=path in programs)

    def _make_folder(self, path: str) -> None:
        if self.holds(path):
            (self.root / path).resolve().mkdir(parents=True, exist_ok=True)

    def _above(self, each: Input) -> list[str]:
        """The paths that an input stands for, if it lies above the workspace or behind a link."""
        path = os.path.relpath(os.path.realpath(self.root / each.path), self.root)
        if not path.startswith("../"):
            return []
        return [f"{path}.py", f"{path}/__init__.py"] if each.kind is Kind.IMPORT else [path]

    def _unpack(self, files: Iterable[File]) -> None:
        for file in files:
            place = self.root / file.path
            if not file.is_link:
                self._write(
                    file.path,
                    self._without_lfs(file.path, file.content),
                    is_program=file.is_program,
                )
            elif self.holds(posixpath.dirname(file.path)) and place.name != "..":
                _link(place, os.fsdecode(file.content))

    def _without_lfs(self, path: str, content: bytes) -> bytes:
        """Git LFS commits only a file's digest. The working tree may have that very file."""
        pointer = _LFS_POINTER.match(content)
        if pointer is None:
            return content
        self._from_lfs.add(os.path.realpath(self.root / path))
        here = read_if_present(self.home / path)
        return here if here and sha256(here) == pointer[1].decode() else content

    def _write(self, path: str, content: bytes, *, is_program: bool = False) -> None:
        """A commit's names and links must not lead a write out of the copy."""
        if self.holds(path):
            place = Path(os.path.realpath(self.root / path))
            write_atomically(place, content)
            if is_program:
                place.chmod(0o755)

    def _copy_folder(self, original: Tree, folder: str) -> None:
        """What is no part of the sources, and may be large, is linked."""
        (self.root / folder).mkdir(exist_ok=True)
        listed = set(map(bare_name, original.names(folder)))
        for name in os.listdir(self.home / folder):
            path = join(folder, name)
            source = self.home / path
            place = self.root / path
            if original.is_unseen(path) or source == self.top:
                continue
            is_linked = name not in listed or _is_an_environment(source)
            if source.is_symlink() or is_linked or not os.access(source, os.R_OK):
                is_inner = source.is_symlink() and not original.route(path).exits
                _link(place, os.readlink(source) if is_inner else source)
            elif source.is_dir():
                self._copy_folder(original, path)
            elif source.is_file():
                shutil.copy(source, place)

    def _link_surroundings(self, recorded: Inputs) -> None:
        """All of the repository, and as far above it as an op or an input reaches."""
        repository = repository_of(self.home) or self.home
        paths = [os.path.relpath(repository, self.home), *(each.path for each in recorded)]
        for each in self.ops.values():
            folders = [
                *each.settings.get("import_path", ()),
                *each.settings.get("include_path", ()),
            ]
            paths += [posixpath.normpath(f"{each.path}/{folder}") for folder in folders]
        levels = min(max(path.split("/").count("..") for path in paths), _ASIDE.count("/"))
        theirs = self.home
        ours = self.root
        for _ in range(levels):
            for name in os.listdir(theirs.parent):
                place = ours.parent / name
                if place != ours:
                    _link(place, ours if name == theirs.name else theirs.parent / name)
            theirs = theirs.parent
            ours = ours.parent


def _link(place: Path, target: Path | str) -> None:
    """A file that was read earlier may have arrived in the link's place."""
    remove(place)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)


def _is_an_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in _SIGNS_OF_AN_ENVIRONMENT)
