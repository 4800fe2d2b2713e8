"""The one step that changes tracked folders and writes pointers.

Everything is first built under `build/swap`. Writing the journal there is the point of no return:
before it, a kill leaves the old state; after it, the next run completes the new one. Every step
after it can be repeated.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError, NewerFormatError
from krepro.formats import pointer, sha256sums
from krepro.formats.pointer import Pointer
from krepro.formats.text import has_conflict_markers, our_side
from krepro.model import manifest
from krepro.model.folder import DIGESTS_SUFFIX, LOCK_SUFFIX, MANIFEST, POINTER_SUFFIX, Folder
from krepro.model.op import Op
from krepro.model.record import BuiltObject, Recipe, Record
from krepro.model.workspace import Workspace
from krepro.operations.verify.survey import JOURNAL, STAGES_LOCK
from krepro.storage.dvc import DvcProject, blob_path
from krepro.storage.files import list_files, read_if_present, remove, write_atomically, write_tree
from krepro.storage.locks import locked

JOURNAL_VERSION = 1
DISPLACED = "build/displaced"
_SUFFIXES = (LOCK_SUFFIX, DIGESTS_SUFFIX, POINTER_SUFFIX)


@dataclass(frozen=True)
class NewFolder:
    op: Op
    target: str
    recipe: Recipe
    objects: Mapping[str, BuiltObject]
    code: Mapping[str, bytes]  # by object name


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Be the only process that changes this workspace's folders, starting from a whole state."""
    with locked(root / "build" / "swap.lock"):
        _complete(root)
        yield


def swap(workspace: Workspace, new: Iterable[NewFolder], removed: Sequence[Folder]) -> list[str]:
    """Call it inside `exclusive`. Returns the unlisted files that were moved out of the way."""
    stage = (workspace.root / JOURNAL).parent
    try:
        staged = [_stage(workspace, each, stage / str(number)) for number, each in enumerate(new)]
        displaced = [path for *_, strays in staged for path in strays]
        journal = {
            "journal_version": JOURNAL_VERSION,
            "folders": [[folder.path, text.decode()] for folder, text, _ in staged],
            "removed": [folder.path for folder in removed],
            "displaced": displaced,
        }
        write_atomically(workspace.root / JOURNAL, json.dumps(journal).encode())
    except BaseException:
        if not (workspace.root / JOURNAL).exists():
            remove(stage)
        raise
    _complete(workspace.root)
    return displaced


def _stage(workspace: Workspace, new: NewFolder, stage: Path) -> tuple[Folder, bytes, list[str]]:
    folder = Folder(new.op.path, new.target)
    files = {built.file: new.code[name] for name, built in new.objects.items()}
    files[MANIFEST] = manifest.write(new.op, new.target, new.recipe, new.objects)
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    record = Record(
        new.op.name,
        new.target,
        new.recipe,
        new.op.declarations_sha256,
        dict(new.objects),
        sha256sums.sha256(files[MANIFEST]),
        pointer.contents_of(md5s, sum(map(len, files.values()))),
    )
    remote = pointer.remote_of(workspace.read(folder.pointer) or b"")
    pointer_text = Pointer(new.target, record.contents, remote).to_bytes()
    digests = {f"{new.target}/{file}": digest for file, digest in record.digests().items()}
    tree = {f"new/{name}": content for name, content in files.items()}
    texts = (record.to_bytes(), sha256sums.write(digests), pointer_text)
    write_tree(
        stage, tree | {f"new{suffix}": text for suffix, text in zip(_SUFFIXES, texts, strict=True)}
    )
    _drop_damaged_blobs(DvcProject(workspace.root), md5s.values())

    # An object that no row names any more goes. Anything else may be someone's only copy.
    known = workspace.read(f"{folder.path}/{MANIFEST}") or b""
    strays = [
        f"{folder.path}/{name}"
        for name in list_files(workspace.root / folder.path)
        if name not in files and json.dumps(name).encode() not in known
    ]
    return folder, pointer_text, strays


def _drop_damaged_blobs(dvc: DvcProject, md5s: Iterable[str]) -> None:
    """`dvc add` would keep them, and a later checkout or push would spread the damage."""
    cache = dvc.cache
    for md5 in md5s:
        cached = read_if_present(cache / blob_path(md5))
        if cached is not None and pointer.md5(cached) != md5:
            (cache / blob_path(md5)).unlink()


def _complete(root: Path) -> None:
    stage = (root / JOURNAL).parent
    content = read_if_present(root / JOURNAL)
    if content is not None:
        journal = json.loads(content)
        if journal["journal_version"] > JOURNAL_VERSION:
            raise NewerFormatError(JOURNAL, journal["journal_version"], JOURNAL_VERSION)
        for number, (path, _) in enumerate(journal["folders"]):
            strays = [stray for stray in journal["displaced"] if stray.startswith(f"{path}/")]
            _move_in(root, stage / str(number), path, strays)
        for path in journal["removed"]:
            _remove_folder(root, Folder.beside(path, ""))
        _repair_stages_lock(root)
        _track(root, dict(journal["folders"]))
        (root / JOURNAL).unlink()
    remove(stage)


def _move_in(root: Path, stage: Path, path: str, strays: list[str]) -> None:
    place = root / path
    place.parent.mkdir(parents=True, exist_ok=True)
    if (stage / "new").exists():
        for stray in strays:
            if (root / stray).is_symlink() or (root / stray).exists():
                (root / DISPLACED / stray).parent.mkdir(parents=True, exist_ok=True)
                (root / stray).replace(root / DISPLACED / stray)
        if place.is_symlink() or place.exists():
            remove(stage / "old")
            place.rename(stage / "old")
        (stage / "new").rename(place)
    for suffix in _SUFFIXES:
        with contextlib.suppress(FileNotFoundError):
            (stage / f"new{suffix}").replace(root / f"{path}{suffix}")


def _remove_folder(root: Path, folder: Folder) -> None:
    for path in (folder.path, folder.pointer, folder.digests, folder.lock):
        remove(root / path)
    ignores = root / folder.op_path / ".gitignore"
    lines = (read_if_present(ignores) or b"").splitlines(keepends=True)
    kept = [line for line in lines if line.strip() != f"/{folder.target}".encode()]
    if not b"".join(kept).strip():
        remove(ignores)
    elif kept != lines:
        write_atomically(ignores, b"".join(kept))
    with contextlib.suppress(OSError):
        (root / folder.op_path).rmdir()


def _repair_stages_lock(root: Path) -> None:
    """Either side will do: `dvc repro` rewrites it, but no DVC command starts while it is broken."""
    content = read_if_present(root / STAGES_LOCK) or b""
    if has_conflict_markers(content):
        resolved = our_side(content)
        if has_conflict_markers(resolved):
            remove(root / STAGES_LOCK)
        else:
            write_atomically(root / STAGES_LOCK, resolved)


def _track(root: Path, pointers: dict[str, str]) -> None:
    """One `dvc add` for all: each call takes DVC's only lock, and a second or more."""
    if not pointers:
        return
    changed = []
    try:
        DvcProject(root).run("add", "--no-relink", "--", *pointers)
    except KreproError as error:
        # Nothing is half done: the folders and their files are whole. Only DVC's cache lacks them.
        raise KreproError(f"{error}\nMend that, then run `snakemake regen` again.") from None
    finally:
        for path, text in pointers.items():
            if read_if_present(root / f"{path}{POINTER_SUFFIX}") != text.encode():
                changed.append(path)
                write_atomically(root / f"{path}{POINTER_SUFFIX}", text.encode())
    if changed:
        (root / JOURNAL).unlink()
        raise KreproError(
            f"{changed[0]}: DVC saw other files than were built; check that .dvcignore hides none, "
            "then run `snakemake regen` again"
        )
