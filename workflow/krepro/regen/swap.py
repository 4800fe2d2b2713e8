"""Replace tracked folders and write their records, in a way that survives an interruption.

A swap is the only step that changes a tracked folder or writes a pointer. The new folders and
records are first written to the staging folder, `build/swap`. Writing the journal there commits the
swap: an interruption before that leaves the old state, and after that the next run completes it.
Every step after the journal is idempotent.
"""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.cache import Cache
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, KreproError, NewerFormatError
from krepro.formats import json_text, pointer, sha256sums
from krepro.formats.pointer import Contents, Pointer
from krepro.formats.text import has_conflict_markers, our_side
from krepro.model import lock_file, manifest
from krepro.model.folder import DIGESTS_SUFFIX, LOCK_SUFFIX, MANIFEST, POINTER_SUFFIX, Folder
from krepro.model.lock import BuiltObject, Lock, Recipe, SkippedRow
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.regen.clear_folder import FolderCleaner
from krepro.storage import unpublished
from krepro.storage.dvc import commands as dvc_commands
from krepro.storage.dvc.commands import FolderChange
from krepro.storage.dvc.project import DvcProject, blob_path, require_dvc
from krepro.storage.files import (
    link_if_unshared,
    list_files,
    move,
    read_if_present,
    remove,
    write_atomically,
    write_tree,
)
from krepro.workspace import locking
from krepro.workspace.checks.data import verdict_key
from krepro.workspace.checks.leftovers import DVC_LOCK, JOURNAL
from krepro.workspace.checks.settings import require_supported_keys
from krepro.workspace.old_folders import move_out_of_the_checkout
from krepro.workspace.quarantine import quarantine_folder
from krepro.workspace.stored_objects import read_from_folder

_JOURNAL_VERSION = 1
_RECORD_SUFFIXES = (LOCK_SUFFIX, DIGESTS_SUFFIX, POINTER_SUFFIX)


@dataclass(frozen=True)
class NewFolder:
    """The complete new contents of a folder, ready to replace the old contents."""

    op: Op
    target: str
    recipe: Recipe
    objects: Mapping[str, BuiltObject]
    code: Mapping[str, bytes]  # by object name
    remote: str | None = None  # the remote to name if the folder has no pointer yet
    skipped: Mapping[str, SkippedRow] = field(default_factory=dict)
    in_place: Collection[str] = ()  # files that the old folder was just verified to hold already
    is_checked: bool = False  # whether every object was parsed and matches its lock entry

    @property
    def folder(self) -> Folder:
        return Folder(self.op.path, self.target)


@contextlib.contextmanager
def lock_and_recover(root: Path) -> Iterator[list[str]]:
    """Hold the workspace lock exclusively, and first complete any swap that was interrupted.

    The folders of krepro 0.1.0 are migrated too. The context's value is the list of files that
    completing the swap moved to the quarantine.
    """
    require_dvc()
    with locking.exclusive_lock(root):
        move_out_of_the_checkout(root)
        yield _apply_journal(root, DvcProject(root), {})


def swap(
    workspace: Workspace,
    new_folders: Iterable[NewFolder],
    removed: Sequence[Folder],
    verdicts: Cache | None = None,
) -> list[str]:
    """Swap in new folders and remove others, and return the files moved to the quarantine.

    Call it inside `lock_and_recover`. Each folder whose objects were all checked is noted in
    `verdicts`, so that the next inspection need not parse them again.
    """
    changes = commit_swap(workspace, new_folders, removed, verdicts)
    return _apply_journal(workspace.root, DvcProject(workspace.root), changes)


def complete_swap(root: Path) -> list[str]:
    """Carry out the committed swap, and return the files moved to the quarantine."""
    return _apply_journal(root, DvcProject(root), {})


def is_swap_committed(root: Path) -> bool:
    """Return whether a swap is past the point from which it can only be completed."""
    return (root / JOURNAL).exists()


def commit_swap(
    workspace: Workspace,
    new_folders: Iterable[NewFolder],
    removed: Sequence[Folder],
    verdicts: Cache | None = None,
) -> dict[str, FolderChange]:
    """Stage the new folders and write the journal. No tracked folder changes yet.

    Return what DVC has to add for each folder that changes little, by the folder's path.
    """
    changes = {}
    staging = (workspace.root / JOURNAL).parent
    dvc = DvcProject(workspace.root)
    try:
        staged = []
        for number, new in enumerate(new_folders):
            place = staging / str(number)
            pointer_text, change = _stage_folder(workspace, dvc, new, place, verdicts)
            if new.in_place and 2 * len(change.uncached) <= len(change.files):
                changes[new.folder.path] = change
            staged.append([new.folder.path, pointer_text.decode()])
        journal = {
            "journal_version": _JOURNAL_VERSION,
            "folders": staged,
            "removed": [folder.path for folder in removed],
        }
        write_atomically(workspace.root / JOURNAL, json.dumps(journal).encode())
    except BaseException:
        if not is_swap_committed(workspace.root):
            remove(staging)
        raise
    return changes


def _stage_folder(
    workspace: Workspace, dvc: DvcProject, new: NewFolder, staging: Path, verdicts: Cache | None
) -> tuple[bytes, FolderChange]:
    """Write a new folder and its three records to `staging`.

    Return its pointer's text, and what DVC has to add.
    """
    folder = new.folder
    require_supported_keys(workspace, folder)
    files = {built.file: new.code[name] for name, built in new.objects.items()}
    files[MANIFEST] = manifest.write(new.op, new.target, new.recipe, new.objects)
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    listing = pointer.listing(md5s)
    lock = Lock(
        new.op.name,
        new.op.path,
        new.target,
        new.recipe,
        new.op.contract_sha256,
        dict(new.objects),
        sha256(files[MANIFEST]),
        Contents(f"{pointer.md5(listing)}.dir", sum(map(len, files.values())), len(files)),
        dict(new.skipped),
        new.op.toolchain_keys,
    )
    _require_readable(lock, folder, new.in_place)
    lock_text = lock_file.write(lock)
    _require_small_enough(folder, {"lock": lock_text, "manifest": files[MANIFEST]})
    change = FolderChange(md5s.keys(), _find_uncached(dvc, files, md5s), listing)
    remote = _choose_remote(workspace, new)
    new_pointer = Pointer(new.target, lock.contents, remote, _is_pushed(workspace, folder))
    pointer_text = new_pointer.to_bytes_replacing(workspace.read(folder.pointer) or b"")
    digests = {f"{new.target}/{file}": digest for file, digest in lock.digests().items()}

    (staging / "new").mkdir(parents=True)
    old, linked = str(workspace.root / folder.path), str(staging / "new")
    # A hard link costs far less than a copy, and DVC already knows the linked file's hash.
    for name in new.in_place:
        if link_if_unshared(f"{old}/{name}", f"{linked}/{name}"):
            del files[name]
    tree = {f"new/{name}": content for name, content in files.items()}
    tree[f"new{LOCK_SUFFIX}"] = lock_text
    tree[f"new{DIGESTS_SUFFIX}"] = sha256sums.write(digests)
    tree[f"new{POINTER_SUFFIX}"] = pointer_text
    write_tree(staging, tree)

    if verdicts and new.is_checked:
        verdicts.put("fit", verdict_key(lock_text, new_pointer), b"")
    _back_up_irreplaceable_objects(workspace, new, lock)
    return pointer_text, change


def _require_readable(lock: Lock, folder: Folder, in_place: Collection[str]) -> None:
    """Raise if a folder's new lock or digests could not be read back.

    The entries of the files in `in_place` are not checked, as they were just read from the old lock.
    """
    new = {name: built for name, built in lock.objects.items() if built.file not in in_place}
    try:
        lock_file.read(lock_file.write(replace(lock, objects=new)), folder.lock)
        sha256sums.read(sha256sums.write({built.file: built.sha256 for built in new.values()}))
    except ValueError as error:
        raise CheckFailedError(
            f"{folder.path}: nothing was recorded, as krepro could not read its records back "
            f"({error}); rename the file or change the value that causes this"
        ) from None


def _require_small_enough(folder: Folder, documents: Mapping[str, bytes]) -> None:
    """Raise if a folder's new lock or manifest is larger than krepro reads."""
    for kind, content in documents.items():
        if len(content) > json_text.MAX_DOCUMENT_BYTES:
            raise CheckFailedError(
                f"{folder.path}: nothing was recorded, as its {kind} would be larger than "
                f"{json_text.MAX_DOCUMENT_BYTES >> 20} MiB; split the op"
            )


def _choose_remote(workspace: Workspace, new: NewFolder) -> str:
    """Return the remote that a folder's pointer should name.

    An existing pointer keeps its remote. A new pointer gets the requested remote, or else the one
    that most of the op's other pointers name, or else the workspace's default.
    """
    default = workspace.params.remote or pointer.DEFAULT_REMOTE
    if content := workspace.read(new.folder.pointer):
        return pointer.remote_of(content, default)
    if new.remote:
        return new.remote
    siblings = sorted((workspace.root / new.op.path).glob(f"gfx*{POINTER_SUFFIX}"))
    remotes = Counter(pointer.remote_of(read_if_present(path) or b"", default) for path in siblings)
    return max(remotes, key=remotes.__getitem__, default=default)


def _is_pushed(workspace: Workspace, folder: Folder) -> bool:
    """Return False if a folder's pointer should say `push: false`.

    An existing pointer keeps that setting. A new pointer gets it if any pointer of the op has it.
    """
    own = workspace.root / folder.pointer
    pointers = [own] if own.exists() else own.parent.glob(f"gfx*{POINTER_SUFFIX}")
    return not any(pointer.is_push_disabled(read_if_present(path) or b"") for path in pointers)


def _find_uncached(
    dvc: DvcProject, files: Mapping[str, bytes], md5s: Mapping[str, str]
) -> dict[str, str]:
    """Return the MD5 of each file that DVC's cache lacks, after removing its blob if that is damaged.

    `dvc add` would keep a damaged blob, and a later checkout or push would spread the damage.
    """
    cache = str(dvc.cache)
    uncached = {}
    for name, md5 in md5s.items():
        blob = f"{cache}/{blob_path(md5)}"
        cached = read_if_present(blob)
        if cached != files[name]:
            uncached[name] = md5
            if cached is not None and pointer.md5(cached) != md5:
                os.unlink(blob)
    return uncached


def _back_up_irreplaceable_objects(workspace: Workspace, new: NewFolder, lock: Lock) -> None:
    """Save a backup copy of each imported, kept or pinned object, since no compile can replace it.

    Until such an object is published, `git clean -x` would delete every other copy.
    """
    for name, built in new.objects.items():
        if not lock.has_source_of(built):
            unpublished.save_copy(workspace.root, built.sha256, new.code[name])
    for (target, name), pin in new.op.pins.items():
        if target != new.target:
            continue
        if code := read_from_folder(workspace, new.folder, f"{name}.hsaco", pin.sha256):
            unpublished.save_copy(workspace.root, pin.sha256, code)


def _apply_journal(root: Path, dvc: DvcProject, changes: Mapping[str, FolderChange]) -> list[str]:
    """Carry out the journal's swap, if there is one, and return the files moved to the quarantine.

    The staging folder is removed afterwards, with or without a journal. `changes` is empty after
    an interruption, since the folders and DVC's cache may have been changed meanwhile.
    """
    staging = (root / JOURNAL).parent
    cleaner = FolderCleaner(root, dvc)
    content = read_if_present(root / JOURNAL)
    if content is not None:
        journal = json.loads(content)
        if journal["journal_version"] > _JOURNAL_VERSION:
            raise NewerFormatError(JOURNAL, journal["journal_version"], _JOURNAL_VERSION)
        for number, (path, _) in enumerate(journal["folders"]):
            _move_into_place(root, staging / str(number), Folder.beside(path, ""), cleaner)
        for path in journal["removed"]:
            cleaner.remove_orphan(Folder.beside(path, ""))
        _resolve_dvc_lock_conflict(root)
        try:
            _track_with_dvc(root, dvc, dict(journal["folders"]), changes)
        except KreproError as error:
            moved = [f"moved {path} to {quarantine_folder(root)}/" for path in cleaner.quarantined]
            raise KreproError("\n".join([str(error), *moved])) from None
        (root / JOURNAL).unlink()
    remove(staging)
    return cleaner.quarantined


def _move_into_place(root: Path, staging: Path, folder: Folder, cleaner: FolderCleaner) -> None:
    """Replace a folder and its records with the staged ones, resuming after any interruption.

    `build/` may be on another file system. The new folder therefore first moves next to the old
    one, where renames can exchange the two.
    """
    destination = root / folder.path
    new = destination.with_name(f"{destination.name}.krepro-new")
    old = destination.with_name(f"{destination.name}.krepro-old")
    if (staging / "new").exists():
        remove(new)
        move(staging / "new", new)
    if new.exists():
        if os.path.lexists(destination):
            cleaner.remove_data(old, folder, new)
            destination.rename(old)
        new.rename(destination)
    cleaner.remove_data(old, folder, destination)
    if (staging / f"new{LOCK_SUFFIX}").exists():
        cleaner.quarantine_foreign_records(folder)
    for suffix in _RECORD_SUFFIXES:
        staged_record = staging / f"new{suffix}"
        content = read_if_present(staged_record)
        if content is not None:
            write_atomically(root / f"{folder.path}{suffix}", content)
            staged_record.unlink()


def _resolve_dvc_lock_conflict(root: Path) -> None:
    """Resolve a merge conflict in `dvc.lock` to the current branch's side, or else delete the file.

    No DVC command starts while the file is broken. Either side will do, as `dvc repro` rewrites it.
    """
    content = read_if_present(root / DVC_LOCK) or b""
    if has_conflict_markers(content):
        resolved = our_side(content)
        if has_conflict_markers(resolved):
            remove(root / DVC_LOCK)
        else:
            write_atomically(root / DVC_LOCK, resolved)


def _track_with_dvc(
    root: Path, dvc: DvcProject, pointers: dict[str, str], changes: Mapping[str, FolderChange]
) -> None:
    """Add folders to DVC's cache, and raise if DVC disagrees with their pointers.

    `pointers` holds each pointer's text, by folder path. One `dvc add` takes all the folders,
    because each call reads every pointer in the project and blocks other DVC commands.
    """
    pointers = {path: text for path, text in pointers.items() if _is_in_place(root, path, text)}
    if pointers and pointers.keys() <= changes.keys():
        with _advice_after_failure():
            remaining = dvc_commands.add_changes(dvc, {path: changes[path] for path in pointers})
        pointers = {path: pointers[path] for path in remaining}
    if not pointers:
        return
    mismatched = _run_dvc_add(root, dvc, pointers)
    if not mismatched:
        return

    # DVC caches hashes by inode, size and mtime, so it may have a wrong hash for a linked file.
    # A new mtime makes it hash the file again.
    for path in mismatched:
        for entry in list_files(root / path).values():
            os.utime(entry.path)
    mismatched = _run_dvc_add(root, dvc, {path: pointers[path] for path in mismatched})
    if not mismatched:
        return

    # If the folders are intact, the journal stays, so that the next run tries `dvc add` again.
    if not all(_matches_pointer(root / path, pointers[path]) for path in mismatched):
        (root / JOURNAL).unlink()
    raise KreproError(
        f"{mismatched[0]}: DVC saw other files than were built; check that .dvcignore hides none, "
        "then run `snakemake regen` again"
    )


def _run_dvc_add(root: Path, dvc: DvcProject, pointers: dict[str, str]) -> list[str]:
    """Run `dvc add`, and return the folders for which DVC computed another hash than krepro.

    Every pointer is restored to krepro's text afterwards, because DVC moves or drops some keys.
    """
    mismatched = []
    try:
        with _advice_after_failure():
            dvc_commands.add(dvc, pointers)
    finally:
        for path, text in pointers.items():
            pointer_file = root / f"{path}{POINTER_SUFFIX}"
            written = read_if_present(pointer_file) or b""
            if written != text.encode():
                write_atomically(pointer_file, text.encode())
                if pointer.read(text.encode()).contents.md5.encode() not in written:
                    mismatched.append(path)
    return mismatched


@contextlib.contextmanager
def _advice_after_failure() -> Iterator[None]:
    """Say how to go on if DVC fails. The folders and records are complete, and only its cache is not."""
    try:
        yield
    except KreproError as error:
        raise KreproError(f"{error}\nFix that, then run `snakemake regen` again.") from None


def _is_in_place(root: Path, path: str, pointer_text: str) -> bool:
    """Return whether a folder from the journal exists, with the lock that the swap wrote.

    After an interrupted swap, the user may have removed the op or checked out another branch.
    """
    lock_text = read_if_present(root / f"{path}{LOCK_SUFFIX}") or b""
    md5 = pointer.read(pointer_text.encode()).contents.md5
    return (root / path).is_dir() and md5.encode() in lock_text


def _matches_pointer(folder: Path, pointer_text: str) -> bool:
    """Return whether a folder holds exactly the files that a pointer describes."""
    files = {name: read_if_present(entry.path) or b"" for name, entry in list_files(folder).items()}
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    contents = pointer.contents_of(md5s, sum(map(len, files.values())))
    return contents == pointer.read(pointer_text.encode()).contents
