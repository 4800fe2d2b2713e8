"""Reads a workspace: the folder that holds `params.yaml`, with the ops and locks under its roots."""

import functools
import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

from krepro.common.digests import source_digest
from krepro.common.input_tree import Tree
from krepro.common.inputs import Change, Inputs
from krepro.errors import FormatError, KreproError
from krepro.model import lock_file, op, params
from krepro.model.folder import Folder, folders_of_locks
from krepro.model.lock import Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.op import Op
from krepro.model.shipping import Derived
from krepro.model.spelling import closest

_MISNAMED_OP_FILES = ("op.yml", "Op.yaml", "OP.YAML", "op.yaml.txt")


class Workspace:
    """A snapshot of a workspace, which caches its ops, locks and digests.

    Create a new instance, or call `read_again`, to see later edits.
    """

    # A copy of a commit sets this to False, since an earlier release may have accepted its files.
    is_current = True

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.root  # where a library's relative path starts; a copy keeps the original's
        content = self.read(params.FILE)
        if content is None:
            raise KreproError(f"{self.root} has no {params.FILE}; run `krepro init` to make one")
        self.params = params.read(content if self.is_current else old_text_as_utf8(content))
        self._digests: dict[str, str | None] = {}
        self._changes: dict[Inputs, list[Change]] = {}
        self._locks: dict[Folder, Lock | None] = {}
        self._parsed_ops: dict[str, tuple[Op, _RecordingReader]] = {}

    @staticmethod
    def find_root(here: Path) -> Path | None:
        """Return the root of the workspace that contains a folder, or None if there is none."""
        candidates = [
            folder for folder in (here, *here.parents) if (folder / params.FILE).is_file()
        ]
        # Other DVC projects have a params.yaml too, so prefer one with a Snakefile beside it.
        for folder in candidates:
            if (folder / "Snakefile").exists():
                return folder
        return candidates[0] if candidates else None

    @classmethod
    def find(cls) -> "Workspace":
        """Return the workspace that contains the current folder, or raise KreproError."""
        root = cls.find_root(Path.cwd())
        if root is None:
            raise KreproError(
                f"no {params.FILE} in {Path.cwd()} or above it; "
                "change to your clone of the workspace, or make a new one with `krepro init DIR`"
            )
        return cls(root)

    def read_again(self) -> "Workspace":
        """Return a new snapshot, which reuses each parsed op whose files have not changed."""
        snapshot = Workspace(self.root)
        if snapshot.params == self.params:
            for path, (parsed, reader) in self._parsed_ops.items():
                if reader.is_unchanged_in(snapshot):
                    snapshot._parsed_ops[path] = (parsed, reader)
        return snapshot

    @property
    def build(self) -> Path:
        """The `build` folder, which holds derived files."""
        return self.root / "build"

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        try:
            return (self.root / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def files_in(self, folder: str) -> list[str]:
        """Return the sorted paths of all files below a folder, relative to that folder."""
        top = self.root / folder
        paths = []
        for parent, _, names in os.walk(top):
            paths += [Path(parent, name).relative_to(top).as_posix() for name in names]
        return sorted(paths)

    def source_digest(self, path: str) -> str | None:
        """Return a file's digest as a lock records it, or None if there is no such file."""
        if path not in self._digests:
            content = self.read(path)
            self._digests[path] = None if content is None else source_digest(content)
        return self._digests[path]

    @functools.cached_property
    def outputs(self) -> list[str]:
        """The path of every target's folder that an op declares or that still has a lock."""
        folders = {*self.folders(), *self.folders_with_a_lock()}
        return sorted(folder.path for folder in folders)

    @functools.cached_property
    def tree(self) -> Tree:
        """The workspace's files as a compile sees them, without krepro's outputs."""
        return Tree(str(self.root), self.outputs)

    def changes(self, inputs: Inputs) -> list[Change]:
        """Return how the workspace differs from the inputs that a compile recorded."""
        if inputs not in self._changes:
            self._changes[inputs] = self.tree.changes(inputs)
        return self._changes[inputs]

    def lock(self, folder: Folder) -> Lock | None:
        """Return a folder's lock, or None if it has none. Raise FormatError for a damaged lock."""
        if folder not in self._locks:
            content = self.read(folder.lock)
            lock = None if content is None else lock_file.read(content, folder.lock)
            if lock and lock.target != folder.target:
                raise FormatError(f"is the lock of {lock.target}")
            self._locks[folder] = lock
        return self._locks[folder]

    def op_folders(self) -> Iterator[str]:
        """Yield the path of every folder that could hold an op."""
        for root in self.params.roots:
            if (self.root / root).is_dir():
                for child in sorted((self.root / root).iterdir()):
                    if child.is_dir() and not child.name.startswith("."):
                        yield f"{root}/{child.name}"

    def folders(self) -> list[Folder]:
        """Return the folders that the ops declare, whether or not they have been built."""
        folders = []
        for path, declared in self.ops.items():
            folders += [Folder(path, target) for target in declared.targets]
        return folders

    def folders_with_a_lock(self) -> list[Folder]:
        """Return the folders that have a lock. This works even if an op.yaml is broken."""
        paths = []
        for op_path in self.op_folders():
            paths += [f"{op_path}/{name}" for name in os.listdir(self.root / op_path)]
        return folders_of_locks(paths)

    @functools.cached_property
    def ops(self) -> dict[str, Op]:
        """All ops, by path. Reading this raises KreproError if any op is invalid."""
        if self.is_current:
            self._refuse_misplaced_ops()
        ops = {}
        for path in self.op_folders():
            if self.read(f"{path}/{op.FILE}") is None:
                self._refuse_misnamed_op_file(path)
            else:
                ops[path] = self._read_op(path)
        _refuse_duplicate_engines(ops.values())
        return ops

    def _read_op(self, path: str) -> Op:
        if path not in self._parsed_ops:
            reader = _RecordingReader(self)
            self._parsed_ops[path] = (op.read(path, self.params, reader), reader)
        parsed, _ = self._parsed_ops[path]
        return parsed

    def _refuse_misnamed_op_file(self, path: str) -> None:
        for name in _MISNAMED_OP_FILES:
            if self.read(f"{path}/{name}"):
                raise KreproError(f"{path}/{name}: rename it to {op.FILE}")

    def _refuse_misplaced_ops(self) -> None:
        """Raise KreproError if a root is itself an op, or is a misspelling of a folder with ops.

        Such ops would go unnoticed: every check would pass, and every shard would ship without them.
        """
        roots = self.params.roots
        for root in roots:
            place = self.root / root
            parent = posixpath.dirname(root)
            if (place / op.FILE).is_file() and parent not in roots:
                raise KreproError(
                    f"{root}/{op.FILE}: move the op into a folder, such as {root}/NAME/"
                )
            if place.exists() or not place.parent.is_dir():
                continue
            similar_name = closest(place.name, os.listdir(place.parent))
            if similar_name is None:
                continue
            intended = posixpath.join(parent, similar_name)
            if intended not in roots and any((self.root / intended).glob(f"*/{op.FILE}")):
                raise KreproError(
                    f"{params.FILE}: roots: {root!r} does not exist; did you mean {intended!r}?"
                )


def _refuse_duplicate_engines(ops: Iterable[Op]) -> None:
    """Raise KreproError if two ops with derived descriptors have the same engine name."""
    by_engine_name: dict[str, Op] = {}
    for current in ops:
        if not isinstance(current.form, Derived):
            continue
        first = by_engine_name.setdefault(current.engine.name, current)
        if first is not current:
            raise KreproError(
                f"{current.file}: the engine {current.engine.name} is also that of {first.file}, "
                "and hipDNN would drop both; rename an op or set engine.name"
            )


class _RecordingReader:
    """A source of files for parsing one op, which records every file and listing that it returns."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._contents: dict[str, bytes | None] = {}
        self._listings: dict[str, list[str]] = {}

    def read(self, path: str) -> bytes | None:
        return self._contents.setdefault(path, self._workspace.read(path))

    def files_in(self, folder: str) -> list[str]:
        return self._listings.setdefault(folder, self._workspace.files_in(folder))

    def is_unchanged_in(self, workspace: Workspace) -> bool:
        """Return whether another snapshot has the same content for everything that was read."""
        if any(workspace.read(path) != content for path, content in self._contents.items()):
            return False
        return all(workspace.files_in(folder) == names for folder, names in self._listings.items())
