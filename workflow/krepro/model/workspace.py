"""A workspace: the folder that holds `params.yaml`, and the ops under its roots."""

import functools
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from krepro.common.digests import source_digest
from krepro.common.input_tree import Tree
from krepro.common.inputs import Change, Inputs
from krepro.errors import FormatError, KreproError
from krepro.model import lock_file, op, params
from krepro.model.folder import Folder, folders_among
from krepro.model.lock import Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.op import Op
from krepro.model.shipping import Derived
from krepro.model.spelling import closest

_MISNAMED_OP_FILES = ("op.yml", "Op.yaml", "OP.YAML", "op.yaml.txt")


class Workspace:
    """A workspace at one moment: each file is read once. Make a new one to see later edits."""

    is_current = True  # and no copy of a commit, which an earlier release may have accepted

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.root  # where a library's relative path starts, even in a copy
        content = self.read(params.FILE)
        if content is None:
            raise KreproError(f"{self.root} has no {params.FILE}; run `krepro init` to make one")
        self.params = params.read(content if self.is_current else old_text_as_utf8(content))
        self._digests: dict[str, str | None] = {}
        self._changes: dict[Inputs, list[Change]] = {}
        self._locks: dict[Folder, Lock | None] = {}
        self._readings: dict[str, tuple[Op, _Reading]] = {}

    @staticmethod
    def root_above(here: Path) -> Path | None:
        candidates = [
            folder for folder in (here, *here.parents) if (folder / params.FILE).is_file()
        ]
        # Other DVC projects have a params.yaml too, so prefer one with a Snakefile beside it.
        return min(candidates, key=lambda folder: not (folder / "Snakefile").exists(), default=None)

    @classmethod
    def find(cls) -> "Workspace":
        """The workspace that holds the current folder."""
        root = cls.root_above(Path.cwd())
        if root is None:
            raise KreproError(
                f"no {params.FILE} in {Path.cwd()} or above it; "
                "change to your clone of the workspace, or make a new one with `krepro init DIR`"
            )
        return cls(root)

    def read_again(self) -> "Workspace":
        """As it is now. An op whose files are all the same is not parsed again."""
        now = Workspace(self.root)
        if now.params == self.params:
            now._readings = {
                path: each for path, each in self._readings.items() if each[1].is_true_of(now)
            }
        return now

    def _read_op(self, path: str) -> Op:
        if path not in self._readings:
            reading = _Reading(self)
            self._readings[path] = (op.read(path, self.params, reading), reading)
        return self._readings[path][0]

    @property
    def build(self) -> Path:
        return self.root / "build"

    def read(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def files_in(self, folder: str) -> list[str]:
        top = self.root / folder
        paths = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
        return sorted(path.relative_to(top).as_posix() for path in paths)

    def source_digest(self, path: str) -> str | None:
        if path not in self._digests:
            content = self.read(path)
            self._digests[path] = None if content is None else source_digest(content)
        return self._digests[path]

    @functools.cached_property
    def outputs(self) -> list[str]:
        """Every target's folder: those that ops declare, and those that they once did."""
        found = {*self.folders(), *self.folders_with_a_lock()}
        return sorted(folder.path for folder in found)

    @functools.cached_property
    def tree(self) -> Tree:
        return Tree(str(self.root), self.outputs)

    def changes(self, inputs: Inputs) -> list[Change]:
        """How the workspace differs from what a compile saw of it."""
        if inputs not in self._changes:
            self._changes[inputs] = self.tree.changes(inputs)
        return self._changes[inputs]

    def lock(self, folder: Folder) -> Lock | None:
        """The folder's lock, or None if it has none. Raises FormatError for a damaged one."""
        if folder not in self._locks:
            content = self.read(folder.lock)
            found = None if content is None else lock_file.read(content, folder.lock)
            if found and found.target != folder.target:
                raise FormatError(f"is the lock of {found.target}")
            self._locks[folder] = found
        return self._locks[folder]

    def op_folders(self) -> Iterator[str]:
        """Every folder that could hold an op."""
        for root in self.params.roots:
            if (self.root / root).is_dir():
                for child in sorted((self.root / root).iterdir()):
                    if child.is_dir() and not child.name.startswith("."):
                        yield f"{root}/{child.name}"

    def folders_with_a_lock(self) -> list[Folder]:
        """It parses no op.yaml, so a broken one does not get in the way."""
        paths = (f"{op}/{name}" for op in self.op_folders() for name in os.listdir(self.root / op))
        return folders_among(paths)

    @functools.cached_property
    def ops(self) -> dict[str, Op]:
        found = {}
        if self.is_current:
            self._refuse_misplaced_ops()
        for path in self.op_folders():
            if self.read(f"{path}/{op.FILE}") is not None:
                found[path] = self._read_op(path)
            elif name := next((n for n in _MISNAMED_OP_FILES if self.read(f"{path}/{n}")), None):
                raise KreproError(f"{path}/{name}: rename it to {op.FILE}")
        engines: dict[str, Op] = {}
        for each in found.values():
            if not isinstance(each.form, Derived):
                continue
            first = engines.setdefault(each.engine.name, each)
            if first is not each:
                raise KreproError(
                    f"{each.file}: the engine {each.engine.name} is also that of {first.file}, "
                    "and hipDNN would drop both; rename an op or set engine.name"
                )
        return found

    def _refuse_misplaced_ops(self) -> None:
        """Every check would pass, and every shard would ship, without such an op."""
        for root in self.params.roots:
            place = self.root / root
            if (place / op.FILE).is_file() and posixpath.dirname(root) not in self.params.roots:
                raise KreproError(
                    f"{root}/{op.FILE}: move the op into a folder, such as {root}/NAME/"
                )
            if place.parent.is_dir() and not place.exists():
                twin = closest(place.name, os.listdir(place.parent))
                meant = posixpath.join(posixpath.dirname(root), twin or "")
                is_unlisted = twin and meant not in self.params.roots
                if is_unlisted and any((self.root / meant).glob(f"*/{op.FILE}")):
                    raise KreproError(
                        f"{params.FILE}: roots: {root!r} does not exist; did you mean {meant!r}?"
                    )

    def folders(self) -> list[Folder]:
        return [Folder(path, target) for path, op in self.ops.items() for target in op.targets]


class _Reading:
    """Reads for an op, and remembers what it saw."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._contents: dict[str, bytes | None] = {}
        self._listings: dict[str, list[str]] = {}

    def read(self, path: str) -> bytes | None:
        return self._contents.setdefault(path, self._workspace.read(path))

    def files_in(self, folder: str) -> list[str]:
        return self._listings.setdefault(folder, self._workspace.files_in(folder))

    def is_true_of(self, workspace: Workspace) -> bool:
        has_the_files = all(workspace.read(path) == each for path, each in self._contents.items())
        return has_the_files and all(
            workspace.files_in(folder) == names for folder, names in self._listings.items()
        )
