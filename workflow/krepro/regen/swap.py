"""The one step that changes tracked folders and writes pointers.

Everything is first built under `build/swap`. Writing the journal there is the point of no return:
before it, a kill leaves the old state; after it, the next run completes the new one. Every step
after it can be repeated.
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
from krepro.formats import pointer, sha256sums
from krepro.formats.pointer import Pointer
from krepro.formats.text import has_conflict_markers, our_side
from krepro.model import lock_file, manifest
from krepro.model.folder import DIGESTS_SUFFIX, LOCK_SUFFIX, MANIFEST, POINTER_SUFFIX, Folder
from krepro.model.lock import BuiltObject, Lock, Recipe, SkippedRow
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.regen.clear_folder import Clearing
from krepro.storage import unpublished
from krepro.storage.dvc import DvcProject, blob_path, require_dvc
from krepro.storage.files import (
    link_if_alone,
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
from krepro.workspace.default_remote import move_out_of_the_checkout
from krepro.workspace.quarantine import quarantine_folder
from krepro.workspace.stored_objects import in_its_folder

JOURNAL_VERSION = 1
_SUFFIXES = (LOCK_SUFFIX, DIGESTS_SUFFIX, POINTER_SUFFIX)


@dataclass(frozen=True)
class NewFolder:
    """A folder's whole content, ready to take the old one's place."""

    op: Op
    target: str
    recipe: Recipe
    objects: Mapping[str, BuiltObject]
    code: Mapping[str, bytes]  # by object name
    remote: str | None = None  # for its first pointer
    skipped: Mapping[str, SkippedRow] = field(default_factory=dict)
    in_place: Collection[str] = ()  # the files that the old folder was just seen to have already
    is_examined: bool = False  # each object was parsed and found to agree with its entry


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[list[str]]:
    """Be the only process that changes this workspace's folders, starting from a whole state.

    Gives the files that were displaced in completing a swap that had been cut short.
    """
    require_dvc()
    with locking.exclusive_lock(root):
        move_out_of_the_checkout(root)
        yield _complete(root, DvcProject(root))


def swap(
    workspace: Workspace,
    new: Iterable[NewFolder],
    removed: Sequence[Folder],
    verdicts: Cache | None = None,
) -> list[str]:
    """Call it inside `exclusive`. Returns the files that were displaced."""
    staging = (workspace.root / JOURNAL).parent
    dvc = DvcProject(workspace.root)
    try:
        staged = []
        for number, each in enumerate(new):
            folder, pointer_text = _set_aside(workspace, dvc, each, staging / str(number), verdicts)
            staged.append([folder.path, pointer_text.decode()])
        journal = {
            "journal_version": JOURNAL_VERSION,
            "folders": staged,
            "removed": [folder.path for folder in removed],
        }
        write_atomically(workspace.root / JOURNAL, json.dumps(journal).encode())
    except BaseException:
        if not (workspace.root / JOURNAL).exists():
            remove(staging)
        raise
    return _complete(workspace.root, dvc)


def _set_aside(
    workspace: Workspace, dvc: DvcProject, new: NewFolder, staging: Path, verdicts: Cache | None
) -> tuple[Folder, bytes]:
    folder = Folder(new.op.path, new.target)
    require_supported_keys(workspace, folder)
    files = {built.file: new.code[name] for name, built in new.objects.items()}
    files[MANIFEST] = manifest.write(new.op, new.target, new.recipe, new.objects)
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    lock = Lock(
        new.op.name,
        new.op.path,
        new.target,
        new.recipe,
        new.op.contract_sha256,
        dict(new.objects),
        sha256(files[MANIFEST]),
        pointer.contents_of(md5s, sum(map(len, files.values()))),
        dict(new.skipped),
        new.op.toolchain_keys,
    )
    _require_readable(lock, folder, new.in_place)
    tracked = Pointer(
        new.target, lock.contents, _remote_for(workspace, new), _is_pushed(workspace, folder)
    )
    pointer_text = tracked.in_place_of(workspace.read(folder.pointer) or b"")
    digests = {f"{new.target}/{file}": digest for file, digest in lock.digests().items()}
    (staging / "new").mkdir(parents=True)
    old = workspace.root / folder.path
    for name in new.in_place:  # a link costs far less than a copy, and DVC knows its hash
        if link_if_alone(f"{old}/{name}", f"{staging}/new/{name}"):
            del files[name]
    tree = {f"new/{name}": content for name, content in files.items()}
    tree[f"new{LOCK_SUFFIX}"] = lock_file.write(lock)
    tree[f"new{DIGESTS_SUFFIX}"] = sha256sums.write(digests)
    tree[f"new{POINTER_SUFFIX}"] = pointer_text
    write_tree(staging, tree)
    if verdicts and new.is_examined:
        verdicts.put("fit", verdict_key(tree[f"new{LOCK_SUFFIX}"], tracked), b"")
    _drop_damaged_blobs(dvc, md5s.values())
    _hold_what_cannot_be_compiled(workspace, new, lock)
    return folder, pointer_text


def _hold_what_cannot_be_compiled(workspace: Workspace, new: NewFolder, lock: Lock) -> None:
    """Until it is published, such an object lies only where `git clean -x` would delete it."""
    for name, built in new.objects.items():
        if not lock.has_source_of(built):
            unpublished.hold(workspace.root, built.sha256, new.code[name])
    folder = Folder(new.op.path, new.target)
    for (target, name), pin in new.op.pins.items():
        if target == new.target and (
            code := in_its_folder(workspace, folder, f"{name}.hsaco", pin.sha256)
        ):
            unpublished.hold(workspace.root, pin.sha256, code)


def _require_readable(lock: Lock, folder: Folder, in_place: Collection[str]) -> None:
    """Record nothing that could not be read back. The entries that stay were read just now."""
    new = {name: built for name, built in lock.objects.items() if built.file not in in_place}
    try:
        lock_file.read(lock_file.write(replace(lock, objects=new)), folder.lock)
        sha256sums.read(sha256sums.write({built.file: built.sha256 for built in new.values()}))
    except ValueError as error:
        raise CheckFailedError(
            f"{folder.path}: nothing was recorded, as krepro could not read its records back "
            f"({error}); rename the file or change the value that this is about"
        ) from None


def _is_pushed(workspace: Workspace, folder: Folder) -> bool:
    """A pointer keeps its `push: false`. A new one takes it from any other of its op's."""
    own = workspace.root / folder.pointer
    pointers = [own] if own.exists() else own.parent.glob(f"gfx*{POINTER_SUFFIX}")
    return not any(pointer.is_kept_back(read_if_present(path) or b"") for path in pointers)


def _remote_for(workspace: Workspace, new: NewFolder) -> str:
    """A pointer keeps its remote. A new one takes that of most of its op's other pointers."""
    default = workspace.params.remote or pointer.DEFAULT_REMOTE
    if content := workspace.read(Folder(new.op.path, new.target).pointer):
        return pointer.remote_of(content, default)
    siblings = sorted((workspace.root / new.op.path).glob(f"gfx*{POINTER_SUFFIX}"))
    remotes = Counter(pointer.remote_of(read_if_present(path) or b"", default) for path in siblings)
    return new.remote or max(remotes, key=remotes.__getitem__, default=default)


def _drop_damaged_blobs(dvc: DvcProject, md5s: Iterable[str]) -> None:
    """`dvc add` would keep them, and a later checkout or push would spread the damage."""
    cache = dvc.cache
    for md5 in md5s:
        cached = read_if_present(f"{cache}/{blob_path(md5)}")
        if cached is not None and pointer.md5(cached) != md5:
            (cache / blob_path(md5)).unlink()


def _complete(root: Path, dvc: DvcProject) -> list[str]:
    staging = (root / JOURNAL).parent
    clearing = Clearing(root, dvc)
    content = read_if_present(root / JOURNAL)
    if content is not None:
        journal = json.loads(content)
        if journal["journal_version"] > JOURNAL_VERSION:
            raise NewerFormatError(JOURNAL, journal["journal_version"], JOURNAL_VERSION)
        for number, (path, _) in enumerate(journal["folders"]):
            _move_in(root, staging / str(number), Folder.beside(path, ""), clearing)
        for path in journal["removed"]:
            clearing.remove(Folder.beside(path, ""))
        _repair_dvc_lock(root)
        try:
            _track(root, dvc, dict(journal["folders"]))
        except KreproError as error:
            moved = (f"moved {path} to {quarantine_folder(root)}/" for path in clearing.quarantined)
            raise KreproError("\n".join([str(error), *moved])) from None
        (root / JOURNAL).unlink()
    remove(staging)
    return clearing.quarantined


def _move_in(root: Path, staging: Path, folder: Folder, clearing: Clearing) -> None:
    """`build/` may be on another file system, so the folders change places beside each other."""
    place = root / folder.path
    new = place.with_name(f"{place.name}.krepro-new")
    old = place.with_name(f"{place.name}.krepro-old")
    if (staging / "new").exists():
        remove(new)
        move(staging / "new", new)
    if new.exists():
        if os.path.lexists(place):
            clearing.empty(old, folder, new)
            place.rename(old)
        new.rename(place)
    clearing.empty(old, folder, place)
    if (staging / f"new{LOCK_SUFFIX}").exists():
        clearing.make_room_for_records(folder)
    for suffix in _SUFFIXES:
        if (content := read_if_present(staging / f"new{suffix}")) is not None:
            write_atomically(root / f"{folder.path}{suffix}", content)
            (staging / f"new{suffix}").unlink()


def _repair_dvc_lock(root: Path) -> None:
    """Either side will do: `dvc repro` rewrites it, but no DVC command starts while it is broken."""
    content = read_if_present(root / DVC_LOCK) or b""
    if has_conflict_markers(content):
        resolved = our_side(content)
        if has_conflict_markers(resolved):
            remove(root / DVC_LOCK)
        else:
            write_atomically(root / DVC_LOCK, resolved)


def _track(root: Path, dvc: DvcProject, pointers: dict[str, str]) -> None:
    """One `dvc add` for all: each call reads every pointer, and keeps other DVC commands waiting."""
    pointers = {path: text for path, text in pointers.items() if _is_still_here(root, path, text)}
    if not pointers:
        return
    changed = _add(root, dvc, pointers)
    # DVC goes by a file's inode, size and mtime, so it may have a wrong hash for one that was linked.
    for path in changed:
        for entry in list_files(root / path).values():
            os.utime(entry.path)
    changed = changed and _add(root, dvc, {path: pointers[path] for path in changed})
    if changed:
        # While the journal stays, the next run gives these folders to DVC again.
        if not all(_holds(root / path, pointers[path]) for path in changed):
            (root / JOURNAL).unlink()
        raise KreproError(
            f"{changed[0]}: DVC saw other files than were built; check that .dvcignore hides none, "
            "then run `snakemake regen` again"
        )


def _add(root: Path, dvc: DvcProject, pointers: dict[str, str]) -> list[str]:
    """Returns the folders for which DVC wrote another pointer. Each gets its own back."""
    changed = []
    try:
        dvc.add(pointers)
    except KreproError as error:
        # Nothing is half done: the folders and their files are whole. Only DVC's cache lacks them.
        raise KreproError(f"{error}\nMend that, then run `snakemake regen` again.") from None
    finally:
        for path, text in pointers.items():
            written = read_if_present(root / f"{path}{POINTER_SUFFIX}") or b""
            if written != text.encode():  # DVC also moves or drops some keys
                write_atomically(root / f"{path}{POINTER_SUFFIX}", text.encode())
                if pointer.read(text.encode()).contents.md5.encode() not in written:
                    changed.append(path)
    return changed


def _is_still_here(root: Path, path: str, pointer_text: str) -> bool:
    """Since a swap was cut short, the op may have been removed, or another branch checked out."""
    lock = read_if_present(root / f"{path}{LOCK_SUFFIX}") or b""
    md5 = pointer.read(pointer_text.encode()).contents.md5
    return (root / path).is_dir() and md5.encode() in lock


def _holds(folder: Path, pointer_text: str) -> bool:
    files = {name: read_if_present(entry.path) or b"" for name, entry in list_files(folder).items()}
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    contents = pointer.contents_of(md5s, sum(map(len, files.values())))
    return contents == pointer.read(pointer_text.encode()).contents
