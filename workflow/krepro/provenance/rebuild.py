"""Rebuild an object, a folder or a shard from its commit's inputs, and compare the result."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.responses import Failed
from krepro.errors import CheckFailedError, CouldNotCheckError, KreproError
from krepro.model import manifest
from krepro.model.folder import MANIFEST
from krepro.model.progress import Progress, Step, ignore_progress
from krepro.model.workspace import Workspace
from krepro.provenance.artifact import (
    Artifact,
    Query,
    explain_not_found,
    identify,
    require_no_container,
)
from krepro.provenance.commit_choice import CommitChoice, copy_best_commit
from krepro.provenance.mismatch import Mismatch, file_mismatch, find_byte_mismatch
from krepro.provenance.recompile import CompileConditions, recompile
from krepro.provenance.repack import repack, ships_same_way
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.storage.files import read_if_present, tree_differences, write_result, write_tree
from krepro.workspace.merges import read_lock_sides
from krepro.workspace.stored_objects import find_stored_object


@dataclass(frozen=True)
class Unchecked:
    """An object that failed to compile, so that its bytes could not be compared."""

    label: str
    cause: str


@dataclass
class Rebuilt:
    """The result of a rebuild: its output, and how that differs from what was expected."""

    kind: str
    commit: str | None  # None is the working tree
    sha256: str | None = None  # the recorded digest, if a single object was rebuilt
    objects: int = 0
    without_source: int = 0  # the number of imported objects, which are copied and not compiled
    mismatches: list[Mismatch] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    output: bytes | dict[str, bytes] | None = None  # one file, or a folder's files by path
    notes: list[str] = field(default_factory=list)  # what the verdict does not cover

    @property
    def verdict(self) -> str:
        """Return "identical", "differs" or "unchecked"."""
        if self.mismatches:
            return "differs"
        return "unchecked" if self.unchecked else "identical"


def rebuild(
    workspace: Workspace,
    query: Query,
    conditions: CompileConditions,
    progress: Progress = ignore_progress,
) -> Rebuilt:
    """Rebuild the artifact that a query names, and compare the result with it.

    Compiling runs the commit's kernel sources, which are Python, so it happens in a sandbox.
    """
    history = History(workspace)
    artifact = identify(history, query)
    require_no_container(artifact, query.what, "rebuild")
    hits = _objects_to_rebuild(history, artifact, query)
    is_one_object = artifact.kind == "object"
    is_preferred = functools.partial(ships_same_way, artifact) if artifact.kind == "shard" else None
    with copy_best_commit(
        history, hits, whole_folders=not is_one_object, is_preferred=is_preferred
    ) as (copy, choice):
        result = Rebuilt(artifact.kind, choice.commit)
        objects = compile_objects(history, artifact, copy, choice, conditions, progress, result)
    result.notes += artifact.notes
    if is_one_object:
        result.sha256 = hits[0].built.sha256
        result.output = objects.get(hits[0].path)
        return result
    if result.unchecked:
        return result

    # The compiles could have written to their copy, so the remaining steps use a fresh one.
    with temporary_copy(history, choice.commit, {hit.folder.op_path for hit in hits}) as copy:
        if artifact.kind == "folder":
            files = _add_manifests(copy, choice.hits, objects, result)
            result.output = files
            if artifact.path is not None:
                _compare_with_folder(workspace, choice.hits[0], files, result)
        elif not result.mismatches:
            write_tree(copy.root, objects)
            result.output, result.mismatches = repack(workspace, artifact, copy, choice.hits)
    return result


def write_output(result: Rebuilt, path: Path) -> None:
    """Write the rebuilt file, or the rebuilt folder's files, to `path`."""
    if isinstance(result.output, bytes):
        write_result(path, result.output)
    elif result.output:
        if path.exists() and any(path.iterdir()):
            raise KreproError(f"{path}: is not empty; give --output a new folder")
        write_tree(path, result.output)


def _objects_to_rebuild(history: History, artifact: Artifact, query: Query) -> list[Hit]:
    """Return the recorded objects of an artifact, or raise an error if it cannot be rebuilt.

    An unrecorded file in a target's folder is compared with the object that belongs at its path.
    """
    hits = artifact.hits or artifact.expected_here
    if artifact.kind == "object":
        hits = hits[:1]
    if not hits or (artifact.kind != "object" and artifact.unknown):
        lines = [*artifact.unknown, explain_not_found(history, query, query.what)]
        raise CheckFailedError("\n".join(lines))
    if not any(hit.has_source for hit in hits):
        origin = hits[0].lock.recipe.settings.get("origin", "its earlier packer")
        raise CheckFailedError(
            f"{hits[0].folder.path}: has no source to rebuild; it was imported prebuilt from {origin}"
        )
    return hits


def compile_objects(
    history: History,
    artifact: Artifact,
    copy: Copy,
    choice: CommitChoice,
    conditions: CompileConditions,
    progress: Progress,
    result: Rebuilt,
) -> dict[str, bytes]:
    """Compile the objects that have a source, and record each outcome in `result`.

    Return the bytes of the compiled and the imported objects, by path.
    """
    for path in copy.borrowed:
        result.notes.append(f"{path} came from the working tree, as git lacks it")
    objects = {}
    with_source = []
    for hit in choice.hits:
        if hit.has_source:
            with_source.append(hit)
        else:
            objects[hit.path] = _read_imported_object(history.workspace, artifact, hit)
    result.without_source = len(choice.hits) - len(with_source)
    result.objects = len(with_source)

    for done, (hit, outcome) in enumerate(recompile(copy, with_source, conditions), start=1):
        verdict = "same"
        if isinstance(outcome, Failed):
            verdict = "NOT CHECKED"
            result.unchecked.append(Unchecked(hit.label, outcome.cause))
        else:
            objects[hit.path] = outcome.code
            if mismatch := find_byte_mismatch(history.workspace, hit, outcome, artifact.content):
                verdict = "DIFFERS"
                result.mismatches.append(mismatch)
        progress(Step(done, len(with_source), verdict, hit.label, has_failed=verdict != "same"))
    result.unchecked.sort(key=lambda unchecked: unchecked.label)
    result.mismatches.sort(key=lambda mismatch: mismatch.label)
    return objects


def _read_imported_object(workspace: Workspace, artifact: Artifact, hit: Hit) -> bytes:
    """Return the bytes of an object without a source, from the given shard or from this machine."""
    built = hit.built
    content = artifact.imported.get(built.sha256)
    if not content:
        content = find_stored_object(workspace, hit.folder, built.file, built.sha256, search=True)
    if content is None:
        raise CouldNotCheckError(
            f"{hit.path}: has no source, and its bytes are not on this machine; "
            f"pull {hit.folder.pointer} of that revision, or rebuild the other objects by name"
        )
    return content


def _add_manifests(
    copy: Workspace, hits: list[Hit], objects: dict[str, bytes], result: Rebuilt
) -> dict[str, bytes]:
    """Return the objects together with each folder's manifest, by path.

    The paths are relative to the folder if there is only one. A manifest that differs from the
    recorded one is added to the mismatches of `result`.
    """
    files = dict(objects)
    locks = {hit.folder: hit.lock for hit in hits}
    for folder, lock in locks.items():
        path = f"{folder.path}/{MANIFEST}"
        op = copy.ops[folder.op_path]
        files[path] = manifest.write(op, folder.target, lock.recipe, lock.objects)
        digest = sha256(files[path])
        if digest != lock.manifest_sha256:
            cause = "differs from the recorded manifest; op.yaml changed without a regeneration"
            result.mismatches.append(Mismatch(path, lock.manifest_sha256, digest, [cause]))
    if len(locks) > 1:
        return files
    prefix = f"{hits[0].folder.path}/"
    return {path.removeprefix(prefix): content for path, content in files.items()}


def _compare_with_folder(
    workspace: Workspace, hit: Hit, files: dict[str, bytes], result: Rebuilt
) -> None:
    """Compare the rebuilt files with the folder on disk, if it holds the same revision.

    The objects were already compared with the lock, but the folder's files are what ships.
    """
    folder = workspace.root / hit.folder.path
    current_locks = read_lock_sides(workspace, hit.folder)
    is_same_revision = any(lock.contents == hit.lock.contents for lock in current_locks)
    if not (folder.is_dir() and is_same_revision):
        result.notes.append(
            f"{hit.folder.path} has no data of that revision here, "
            "so only its lock's digests were compared"
        )
        return
    if result.mismatches:
        return
    for file, difference in tree_differences(folder, files):
        stored = read_if_present(folder / file)
        # A link counts as a difference above, but DVC may have linked the file to its cache.
        if stored != files.get(file):
            label = f"{hit.folder.path}/{file}"
            cause = f"is {difference} in the folder; `krepro status` prints the repair"
            result.mismatches.append(file_mismatch(label, stored, files.get(file), cause))
