"""Write prebuilt objects, and the files that describe them, into the workspace as an op."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.formats.amdgpu import TARGETS, members_of
from krepro.formats.code_object import CodeObject
from krepro.intake.attribution import NewText
from krepro.model import op as op_file
from krepro.model.folder import MANIFEST, Folder
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.regen.imported_folders import create_imported_entry, read_recorded_digests
from krepro.regen.swap import (
    NewFolder,
    commit_swap,
    complete_swap,
    is_swap_committed,
    lock_and_recover,
)
from krepro.storage.checkout import Checkout
from krepro.storage.files import read_if_present, write_atomically
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.merges import add_merge_rules, read_lock_sides
from krepro.workspace.quarantine import move_to_quarantine

EXTERNAL_ROOT = "external"
MAX_NAME_BYTES = 255  # of one part of a path, on the usual file systems


@dataclass(frozen=True)
class Prebuilt:
    """A prebuilt code object, as bytes and parsed."""

    content: bytes
    code: CodeObject


def parse_prebuilt(content: bytes) -> Prebuilt:
    """Parse a code object, and raise FormatError if it is malformed or exports no kernel."""
    code = code_object.read(content)
    if not code.loadable:
        raise FormatError("exports no kernel, so nothing could be launched from it")
    return Prebuilt(content, code)


def require_importable(workspace: Workspace, tree: Path, *, may_be_file: bool = False) -> None:
    """Raise unless the workspace has a root for prebuilt ops, and `tree` is a folder."""
    if EXTERNAL_ROOT not in workspace.params.roots:
        raise KreproError(f"params.yaml: add {EXTERNAL_ROOT} to `roots`, as prebuilt ops go there")
    if not (tree.is_dir() or (may_be_file and tree.is_file())):
        raise KreproError(f"{tree}: is not a folder{' or a file' if may_be_file else ''}")


def _require_storable(op_path: str, file: str) -> None:
    """Raise if a target's folder could not hold an object under this path."""
    parts = file.split("/")
    if any(len(os.fsencode(part)) > MAX_NAME_BYTES for part in parts):
        cause = f"a part of its path has more than {MAX_NAME_BYTES} bytes"
    elif parts[0].lower() == MANIFEST:
        cause = f"krepro writes its own {MANIFEST} there"
    else:
        return
    raise KreproError(f"{op_path}: cannot hold {file}, as {cause}; rename it, unpacked if need be")


class IncomingOp:
    """An op as it will be after an import or an adoption. Nothing is written until `write_ops`.

    `objects` is keyed by target and then by file name. `texts` holds the other files that change,
    by path, with None for a file to remove. `remotes` names the remote of new pointers, by target.
    """

    def __init__(
        self,
        workspace: Workspace,
        op_path: str,
        objects: Mapping[str, Mapping[str, Prebuilt]],
        texts: Mapping[str, NewText | None],
        remotes: Mapping[str, str] | None = None,
    ) -> None:
        for files in objects.values():
            for file in files:
                _require_storable(op_path, file)
        self.workspace = workspace
        self.objects = objects
        self.texts = texts
        self._remotes = remotes or {}
        # The op is parsed through `read` and `files_in` below, so it sees the files as they will be.
        self.op = op_file.read(op_path, workspace.params, self)

    def read(self, path: str) -> bytes | None:
        """Return the content that a file will have, or None if the file will not exist."""
        if path not in self.texts:
            return self.workspace.read(path)
        text = self.texts[path]
        return text.content if text else None

    def files_in(self, folder: str) -> list[str]:
        """Return the sorted relative paths of the files that a folder will hold."""
        prefix = f"{folder}/"
        names = set(self.workspace.files_in(folder))
        for path, text in self.texts.items():
            if not path.startswith(prefix):
                continue
            if text is None:
                names.discard(path.removeprefix(prefix))
            else:
                names.add(path.removeprefix(prefix))
        return sorted(names)

    def list_recorded_objects(self) -> dict[Folder, set[str]]:
        """Return the file names of the objects that the op has now, by folder."""
        records = (self.workspace.root / self.op.path).glob("gfx*.*")
        stems = {path.name.partition(".")[0] for path in records}
        recorded = {}
        for target in sorted(stems & TARGETS.keys()):
            folder = Folder(self.op.path, target)
            files = set(read_recorded_digests(self.workspace, folder))
            if files or self.workspace.read(folder.lock):
                recorded[folder] = files
        return recorded

    def list_dropped_objects(self) -> list[tuple[Folder, str]]:
        """Return the folder and file name of each object that the op has now and would lose."""
        dropped = []
        for folder, files in self.list_recorded_objects().items():
            incoming_files = self.objects.get(folder.target, {}).keys()
            dropped += [(folder, file) for file in sorted(files - incoming_files)]
        return dropped

    def list_dropped_kernels(self) -> list[tuple[Folder, str]]:
        """Return the folder and symbol of each kernel that the op has now and would lose."""
        dropped = []
        for folder in self.list_recorded_objects():
            symbols = {
                kernel.symbol
                for lock in read_lock_sides(self.workspace, folder)
                for built in lock.objects.values()
                for kernel in built.kernels
            }
            for prebuilt in self.objects.get(folder.target, {}).values():
                symbols -= {kernel.symbol for kernel in prebuilt.code.kernels}
            dropped += [(folder, symbol) for symbol in sorted(symbols)]
        return dropped

    def require_nothing_dropped(self, tree: Path, arches: Sequence[str] = ()) -> None:
        """Raise if the op has an object or a kernel that `tree` lacks, or that `arches` leaves out."""
        targets = [folder.target for folder in self.list_recorded_objects()]
        left_out = [one for one in targets if arches and members_of([one]).isdisjoint(arches)]
        if left_out:
            raise KreproError(
                f"{self.op.path}: holds objects for {', '.join(left_out)}, which --targets leaves "
                f"out; give `--targets {','.join(dict.fromkeys([*targets, *self.objects]))}` to "
                "keep them, or add --replace to drop them"
            )
        lost = [f"{folder.target}/{file}" for folder, file in self.list_dropped_objects()]
        lost = lost or [
            f"the kernel {symbol} for {folder.target}"
            for folder, symbol in self.list_dropped_kernels()
        ]
        if lost:
            others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
            raise KreproError(
                f"{self.op.path}: holds {lost[0]}{others}, which {tree} lacks; "
                "choose another --op, or add --replace to drop what is missing"
            )

    def create_new_folders(self) -> list[NewFolder]:
        """Return the new contents of each target's folder, ready for the swap."""
        recipe = recipe_for(self.workspace, self.op)
        folders = []
        for target, objects in sorted(self.objects.items()):
            entries = {}
            code = {}
            for file, prebuilt in objects.items():
                entries[file] = create_imported_entry(
                    self.op, file, prebuilt.content, prebuilt.code
                )
                code[file] = prebuilt.content
            remote = self._remotes.get(target)
            folders.append(NewFolder(self.op, target, recipe, entries, code, remote))
        return folders


def write_ops(incoming_ops: Sequence[IncomingOp]) -> list[str]:
    """Write the ops' files, swap their folders in, and return the files moved to the quarantine."""
    root = incoming_ops[0].workspace.root
    _require_not_ignored(root, incoming_ops)
    dropped_before_lock = [incoming.list_dropped_objects() for incoming in incoming_ops]
    with lock_and_recover(root) as quarantined:
        if [incoming.list_dropped_objects() for incoming in incoming_ops] != dropped_before_lock:
            raise KreproError("another run has changed these ops meanwhile; run the command again")
        add_merge_rules(root)
        new_folders = []
        removed = []
        for incoming in incoming_ops:
            new_folders += incoming.create_new_folders()
            for folder in incoming.list_recorded_objects():
                if folder.target not in incoming.objects:
                    removed.append(folder)
        texts = {path: text for one in incoming_ops for path, text in one.texts.items()}
        with _restored_unless_committed(root, texts):
            for path, text in texts.items():
                if text is None or text.loses_text:
                    move_to_quarantine(root, root / path, path)
                    quarantined.append(path)
                if text:
                    write_atomically(root / path, text.content)
            commit_swap(Workspace(root), new_folders, removed)
        return quarantined + complete_swap(root)


@contextlib.contextmanager
def _restored_unless_committed(root: Path, paths: Iterable[str]) -> Iterator[None]:
    """Put some files back if the block fails before its swap is committed.

    Otherwise they would describe the old objects. After the commit, the next run completes the swap.
    """
    before = {root / path: read_if_present(root / path) for path in paths}
    new_folders = {folder for file in before for folder in file.parents if not folder.exists()}
    try:
        yield
    except BaseException:
        if not is_swap_committed(root):
            for file, content in before.items():
                if content is None and os.path.isfile(file):
                    file.unlink()
                elif content is not None and read_if_present(file) != content:
                    write_atomically(file, content)
            for folder in sorted(new_folders, reverse=True):
                with contextlib.suppress(OSError):  # It was never made, or others have used it.
                    folder.rmdir()
        raise


def _require_not_ignored(root: Path, incoming_ops: Sequence[IncomingOp]) -> None:
    """Raise if git would ignore a text file that one of the ops is about to write."""
    written = []
    for incoming in incoming_ops:
        written += [path for path, text in incoming.texts.items() if text]
    if ignored := Checkout(root).ignored(written):
        path = min(ignored)
        raise KreproError(
            f"{path}: git would ignore it, so a clone would lack it; remove the rule that "
            f"`{command('git', 'check-ignore', '-v', '--no-index', path)}` names"
        )
