"""Copy a commit, or the working tree, into a temporary folder that acts as a workspace."""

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
from krepro.model import op
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.storage.files import read_if_present, remove, write_atomically
from krepro.storage.git import File, find_repository_root

# The workspace's path inside the temporary folder. The depth leaves room for inputs that lie above
# the workspace. The space and the accent test that the toolchain copes with such paths.
_NESTED_ROOT = "1/2/3/4/5/6/7/8/another pläce"
_LFS_POINTER = re.compile(rb"version https://git-lfs\.\S+\noid sha256:([0-9a-f]{64})\n")
_PYTHON_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


@contextlib.contextmanager
def temporary_copy(
    history: History, commit: str | None, op_paths: Iterable[str], *, with_rows: bool = False
) -> Iterator["Copy"]:
    """Yield an unfilled temporary copy of a commit, or of the working tree if `commit` is None."""
    with tempfile.TemporaryDirectory(prefix="krepro-", ignore_cleanup_errors=True) as top:
        yield Copy(Path(top), history, commit, op_paths, with_rows=with_rows)


class Copy(Workspace):
    """A revision of a workspace in a temporary folder, which knows only the given ops.

    Each file is written to disk when it is first read. Call `fill` to write all of them, before
    another process looks at the folder.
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
        self.top = top.resolve()  # the temporary folder; `root` lies several levels below it
        self._history = history
        self.commit = commit
        self.is_current = commit is None
        self._op_paths = sorted(op_paths)
        self._with_rows = with_rows
        self._lfs_real_paths: set[str] = set()
        (top / _NESTED_ROOT).mkdir(parents=True)
        super().__init__(top / _NESTED_ROOT)
        self.home = history.workspace.root
        self.borrowed: list[str] = []  # the inputs that `borrow` took from the working tree

    @functools.cached_property
    def ops(self) -> dict[str, Op]:
        """Return the given ops that exist in this revision, by path."""
        ops = {}
        for path in self._op_paths:
            if self.read(f"{path}/{op.FILE}") is not None:
                ops[path] = op.read(
                    path, self.params, self, with_rows=self._with_rows, is_old=not self.is_current
                )
        return ops

    def folders_with_a_lock(self) -> list[Folder]:
        """Return the folders that have a lock in the revision, whether copied yet or not."""
        return self._history.folders(self.commit)

    def read(self, path: str) -> bytes | None:
        """Return a file's content, and copy the file from the revision if it is not here yet."""
        path = posixpath.normpath(path)
        content = super().read(path)
        if content is not None:
            return content
        content = self._history.read(self.commit, path)
        if content is not None:
            content = self._resolve_lfs_pointer(path, content)
            self._write(path, content)
        return content

    def files_in(self, folder: str) -> list[str]:
        """Return the files below a folder of the revision, whether copied yet or not."""
        return self._history.files_in(self.commit, folder)

    def contains(self, path: str) -> bool:
        """Return whether a path stays inside the temporary folder when its links are followed."""
        return self._real_path(path).is_relative_to(self.top)

    def is_from_lfs(self, path: str) -> bool:
        """Return whether the commit has only a Git LFS pointer in place of the file."""
        return str(self._real_path(path)) in self._lfs_real_paths

    def fill(self, inputs: Inputs) -> None:
        """Write the whole workspace to disk. `inputs` decides what is needed from above its root."""
        if self.commit is None:
            self._copy_folder(Tree(str(self.home), self.outputs), ".")
            self._link_parent_folders(inputs)
            return

        git = self._history.git
        self._write_files(git.export(self.commit))
        paths_above: set[str] = set()
        for recorded in inputs:
            paths_above.update(self._paths_above_root(recorded))
        self._write_files(git.export(self.commit, sorted(paths_above)))
        if git.prefix:
            repository_top = "../" * git.prefix.count("/")
            if self.contains(repository_top):
                self._write(f"{repository_top}.git", b"")  # It marks where the repository starts.

    def borrow(self, inputs: Inputs) -> None:
        """Add the inputs that git lacks: empty folders, and files from the working tree.

        A file is taken only if it has the recorded digest.
        """
        for path, kind, digest in sorted(inputs):
            if kind is Kind.FOLDER:
                if self.contains(path) and not os.path.lexists(self.root / path):
                    (self.root / path).resolve().mkdir(parents=True)
            elif kind is Kind.FILE and self.read(path) is None:
                content = read_if_present(self.home / path)
                if content is None:
                    continue
                if digest in (input_digest(content), source_digest(content)):
                    self._write(path, content)
                    self.borrowed.append(path)

    def copy_external_inputs(self, inputs: Inputs) -> None:
        """Copy in the inputs that lie behind links out of the copy, and redirect those links.

        A confined compile can read nothing of the workspace outside the temporary folder.
        """
        external = [recorded for recorded in sorted(inputs) if not self.contains(recorded.path)]
        # The files must be read while the links still lead to them.
        files = {path: self.read(path) for path, kind, _ in external if kind is Kind.FILE}
        programs = {path for path in files if os.access(self.root / path, os.X_OK)}
        self._redirect_links_out(external)

        for path, kind, names in external:
            if kind in (Kind.FOLDER, Kind.LISTING):
                self._make_folder(path)
            if kind is not Kind.LISTING:
                continue
            for name in names:
                child = join(path, bare_name(name))
                if name.endswith(FOLDER_MARK):
                    self._make_folder(child)
                else:
                    files.setdefault(child, b"")  # The compile saw only this file's name.
        for path, content in files.items():
            self._write(path, content or b"", is_executable=path in programs)

    def _redirect_links_out(self, external: list[Input]) -> None:
        """Point each link that leads to an external input at a new path in the temporary folder."""
        paths = set()
        for recorded in external:
            paths.add(recorded.path)
            paths.update(parents(recorded.path))
        for number, path in enumerate(sorted(paths)):
            link = self.root / path
            leads_out = self.contains(posixpath.dirname(path)) and not self.contains(path)
            if leads_out and link.is_symlink():
                # The target keeps its name, since a source may read a version number from it.
                _replace_with_link(link, self.top / f"outside{number}" / link.resolve().name)

    def _real_path(self, path: str) -> Path:
        return Path(os.path.realpath(self.root / path))

    def _make_folder(self, path: str) -> None:
        if self.contains(path):
            (self.root / path).resolve().mkdir(parents=True, exist_ok=True)

    def _paths_above_root(self, recorded: Input) -> list[str]:
        """Return the paths to export for an input that resolves to a place above the workspace."""
        path = os.path.relpath(self._real_path(recorded.path), self.root)
        if not path.startswith("../"):
            return []
        if recorded.kind is Kind.IMPORT:
            return [f"{path}.py", f"{path}/__init__.py"]
        return [path]

    def _write_files(self, files: Iterable[File]) -> None:
        """Write the files and links that git has exported from the commit."""
        for file in files:
            destination = self.root / file.path
            if not file.is_link:
                content = self._resolve_lfs_pointer(file.path, file.content)
                self._write(file.path, content, is_executable=file.is_executable)
            elif self.contains(posixpath.dirname(file.path)) and destination.name != "..":
                _replace_with_link(destination, os.fsdecode(file.content))

    def _resolve_lfs_pointer(self, path: str, content: bytes) -> bytes:
        """Return the working tree's file if `content` is a Git LFS pointer to it, or else `content`.

        Git LFS commits only a file's digest.
        """
        pointer = _LFS_POINTER.match(content)
        if pointer is None:
            return content
        self._lfs_real_paths.add(str(self._real_path(path)))
        local_content = read_if_present(self.home / path)
        if local_content and sha256(local_content) == pointer[1].decode():
            return local_content
        return content

    def _write(self, path: str, content: bytes, *, is_executable: bool = False) -> None:
        """Write a file, unless the commit's names or links would lead the write out of the copy."""
        if self.contains(path):
            destination = self._real_path(path)
            write_atomically(destination, content)
            if is_executable:
                destination.chmod(0o755)

    def _copy_folder(self, working_tree: Tree, folder: str) -> None:
        """Copy a folder of the working tree recursively.

        Whatever is not a source and may be large, such as a Python environment, is linked instead.
        """
        (self.root / folder).mkdir(exist_ok=True)
        listed = set(map(bare_name, working_tree.names(folder)))
        for name in os.listdir(self.home / folder):
            path = join(folder, name)
            source = self.home / path
            destination = self.root / path
            if working_tree.is_unseen(path) or source == self.top:
                continue
            if source.is_symlink():
                leaves_workspace = working_tree.route(path).exits
                _replace_with_link(destination, source if leaves_workspace else os.readlink(source))
            elif (
                name not in listed
                or _is_python_environment(source)
                or not os.access(source, os.R_OK)
            ):
                _replace_with_link(destination, source)
            elif source.is_dir():
                self._copy_folder(working_tree, path)
            elif source.is_file():
                shutil.copy(source, destination)

    def _link_parent_folders(self, inputs: Inputs) -> None:
        """Fill the folders above the copy with links to what lies above the real workspace.

        The links cover the whole repository, and as many levels as any op or input reaches up.
        """
        repository = find_repository_root(self.home) or self.home
        paths = [os.path.relpath(repository, self.home)]
        paths += [recorded.path for recorded in inputs]
        for copied_op in self.ops.values():
            for key in ("import_path", "include_path"):
                for folder in copied_op.settings.get(key, ()):
                    paths.append(posixpath.normpath(f"{copied_op.path}/{folder}"))
        levels_needed = max(path.split("/").count("..") for path in paths)
        levels = min(levels_needed, _NESTED_ROOT.count("/"))

        original = self.home
        copied = self.root
        for _ in range(levels):
            for name in os.listdir(original.parent):
                link = copied.parent / name
                if link != copied:
                    target = copied if name == original.name else original.parent / name
                    _replace_with_link(link, target)
            original = original.parent
            copied = copied.parent


def _replace_with_link(path: Path, target: Path | str) -> None:
    """Create a symbolic link, in place of any file that an earlier `read` has written there."""
    remove(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def _is_python_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _PYTHON_ENVIRONMENT_MARKERS)
