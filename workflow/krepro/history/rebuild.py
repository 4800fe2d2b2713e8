"""Build an object, a folder or a shard again from its commit's inputs, and compare."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.answers import Failed
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, CouldNotCheckError, KreproError
from krepro.formats import kpack
from krepro.formats.amdgpu import members_of
from krepro.history.artifact import Artifact, Query, identify, nothing_found
from krepro.history.commit_choice import Choice, best_copy
from krepro.history.recompile import KEPT, Conditions, Mismatch, Unchecked, mismatch_of, recompile
from krepro.history.revisions import History
from krepro.history.search import Hit
from krepro.history.temporary_copy import Copy, aside
from krepro.history.trace import ships
from krepro.model import manifest, shard_layout
from krepro.model.folder import MANIFEST, Folder
from krepro.model.progress import Progress, Step, unwatched
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.contents import archives_of, descriptor_files, shards_of
from krepro.shards.unpack import open_archive
from krepro.storage.files import read_if_present, tree_differences, write_atomically, write_tree
from krepro.workspace.merges import sides_of_lock
from krepro.workspace.selection import Selection
from krepro.workspace.stored_objects import stored_object


@dataclass
class Rebuilt:
    """What came out, and how it differs from what was expected."""

    kind: str
    commit: str | None
    sha256: str | None = None  # as recorded, if it is one object
    objects: int = 0
    without_source: int = 0  # imported objects, which go in as they are
    mismatches: list[Mismatch] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    output: bytes | dict[str, bytes] | None = None  # a file, or a folder's files
    notes: list[str] = field(default_factory=list)  # what the verdict does not cover

    @property
    def verdict(self) -> str:
        if self.mismatches:
            return "differs"
        return "unchecked" if self.unchecked else "identical"


def rebuild(
    workspace: Workspace, query: Query, conditions: Conditions, progress: Progress = unwatched
) -> Rebuilt:
    """It runs that commit's kernel sources, which are Python, in a sandbox."""
    history = History(workspace)
    artifact = identify(history, query)
    hits = _to_rebuild(history, artifact, query)
    is_one_object = artifact.kind == "object"
    is_best = functools.partial(_has_same_descriptors, artifact)
    with best_copy(history, hits, whole=not is_one_object, is_best=is_best) as (copy, choice):
        result = Rebuilt(artifact.kind, choice.commit)
        objects = _compile(history, artifact, copy, choice, conditions, progress, result)
    result.notes += artifact.notes
    if is_one_object:
        result.sha256 = hits[0].built.sha256
        result.output = objects.get(hits[0].path)
        return result
    if result.unchecked:
        return result

    # A new copy, since the compiles could write to theirs.
    with aside(history, choice.commit, {hit.folder.op_path for hit in hits}) as copy:
        if artifact.kind == "folder":
            files = _with_manifests(copy, choice.hits, objects, result)
            result.output = files
            if artifact.path is not None:
                _compare_with_folder(workspace, choice.hits[0], files, result)
        elif not result.mismatches:
            write_tree(copy.root, objects)
            _repack(workspace, _shard_of(artifact, choice.hits), copy, result)
    return result


def write_output(result: Rebuilt, path: Path) -> None:
    if isinstance(result.output, bytes):
        write_atomically(path, result.output)
    elif result.output:
        if path.exists() and any(path.iterdir()):
            raise KreproError(f"{path}: is not empty; give --output a new folder")
        write_tree(path, result.output)


def _to_rebuild(history: History, artifact: Artifact, query: Query) -> list[Hit]:
    """An unknown object in a tracked folder is compared with the one that belongs there."""
    hits = artifact.hits or artifact.expected_here
    if artifact.kind == "object":
        hits = hits[:1]
    if not hits or (artifact.kind != "object" and artifact.unknown):
        raise CheckFailedError(
            "\n".join([*artifact.unknown, nothing_found(history, query, query.what)])
        )
    if not any(hit.has_source for hit in hits):
        origin = hits[0].lock.recipe.settings.get("origin", "its earlier packer")
        raise CheckFailedError(
            f"{hits[0].folder.path}: has no source to rebuild; it was imported prebuilt from {origin}"
        )
    return hits


def _compile(
    history: History,
    artifact: Artifact,
    copy: Copy,
    choice: Choice,
    conditions: Conditions,
    progress: Progress,
    result: Rebuilt,
) -> dict[str, bytes]:
    """Returns the objects by path, with those that were imported."""
    for path in copy.borrowed:
        result.notes.append(f"{path} came from the working tree, as git lacks it")
    objects = {
        hit.path: _imported(history.workspace, artifact, hit)
        for hit in choice.hits
        if not hit.has_source
    }
    with_source = [hit for hit in choice.hits if hit.has_source]
    result.without_source = len(choice.hits) - len(with_source)
    result.objects = len(with_source)
    for done, (hit, rebuilt) in enumerate(recompile(copy, with_source, conditions), start=1):
        verdict = "same"
        if isinstance(rebuilt, Failed):
            verdict = "NOT CHECKED"
            result.unchecked.append(Unchecked(hit.label, rebuilt.cause))
        else:
            objects[hit.path] = rebuilt.code
            if mismatch := mismatch_of(history, hit, rebuilt, artifact.content):
                verdict = "DIFFERS"
                result.mismatches.append(mismatch)
        progress(Step(done, len(with_source), verdict, hit.label, has_failed=verdict != "same"))
    result.unchecked.sort(key=lambda each: each.label)
    result.mismatches.sort(key=lambda mismatch: mismatch.label)
    return objects


def _imported(workspace: Workspace, artifact: Artifact, hit: Hit) -> bytes:
    """A shard brings its own. Those of a folder must be at hand."""
    built = hit.built
    content = artifact.imported.get(built.sha256) or stored_object(
        workspace, hit.folder, built.file, built.sha256, search=True
    )
    if content is None:
        raise CouldNotCheckError(
            f"{hit.path}: has no source, and its bytes are not here; "
            f"pull {hit.folder.pointer} of that revision, or rebuild the other objects by name"
        )
    return content


def _with_manifests(
    copy: Workspace, hits: list[Hit], objects: dict[str, bytes], result: Rebuilt
) -> dict[str, bytes]:
    """The files of the folders. Those of a single one are named from inside it."""
    files = dict(objects)
    locks = {hit.folder: hit.lock for hit in hits}
    for folder, lock in locks.items():
        path = f"{folder.path}/{MANIFEST}"
        files[path] = manifest.write(
            copy.ops[folder.op_path], folder.target, lock.recipe, lock.objects
        )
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
    """So far the objects were compared with the lock. The folder's files are what ships."""
    name = hit.folder.path
    folder = workspace.root / name
    is_that_revision = any(
        lock.contents == hit.lock.contents for lock in sides_of_lock(workspace, hit.folder)
    )
    if not (folder.is_dir() and is_that_revision):
        result.notes.append(
            f"{name} has no data of that revision here, so only its lock's digests were compared"
        )
    elif not result.mismatches:
        for file, how in tree_differences(folder, files):
            stored = read_if_present(folder / file)
            if stored != files.get(file):  # DVC may have made it a link to its cache
                cause = f"is {how} in the folder; `krepro status` prints the repair"
                result.mismatches.append(
                    _file_mismatch(f"{name}/{file}", stored, files.get(file), cause)
                )


@dataclass(frozen=True)
class _GivenShard:
    path: Path  # of its folder, or of its archive alone
    arch: str
    folders: list[Folder]  # in the order in which they were packed
    of_others: set[str]


def _shard_of(artifact: Artifact, hits: list[Hit]) -> _GivenShard:
    path = artifact.path
    assert path is not None
    if path.is_dir():
        arch = path.resolve().name
    else:
        _, listed_as = next(iter(open_archive(path).entries))
        arch = min(members_of([listed_as]))
    return _GivenShard(
        path, arch, list(dict.fromkeys(hit.folder for hit in hits)), artifact.of_others
    )


def _has_same_descriptors(artifact: Artifact, copy: Copy, choice: Choice) -> bool:
    """Commits with the same objects can differ in priorities, in the heuristic dialect, or in tuning."""
    if artifact.kind != "shard" or artifact.path is None:
        return True
    if not artifact.path.is_dir():
        return all(ships(copy.ops.get(hit.folder.op_path), hit) for hit in choice.hits)
    given = _shard_of(artifact, choice.hits)
    files = descriptor_files(copy, given.arch, given.folders)
    descriptors = (name for name in files if name.endswith(".json"))
    return all(read_if_present(given.path / name) == files[name] for name in descriptors)


def _repack(workspace: Workspace, given: _GivenShard, copy: Workspace, result: Rebuilt) -> None:
    archives = archives_of(copy, given.arch, given.folders)
    for entries in archives.values():
        for entry in entries:
            if not (copy.root / entry.stored.folder.path / entry.stored.built.file).exists():
                raise CheckFailedError(
                    f"cannot rebuild it: no commit packs just these objects for {given.arch}"
                )
    (shard,) = shards_of(copy, Selection({given.arch: given.folders}, []))

    def report(name: str, expected: bytes | None, cause: str) -> None:
        rebuilt = shard.files.get(name)
        kept = {}
        for side, content in (("expected", expected), ("rebuilt", rebuilt)):
            if content is not None:
                kept[f"{KEPT}/{given.arch}/{side}/{name}"] = content
        write_tree(workspace.root, kept)
        result.mismatches.append(
            _file_mismatch(f"{given.arch}/{name}", expected, rebuilt, cause, kept)
        )

    if given.path.is_dir():
        result.output = shard.files
        for name, how in tree_differences(given.path, shard.files):
            is_never_installed = how == "missing" and name.endswith(shard_layout.SIDECAR_SUFFIX)
            if not (is_never_installed or receipts.is_receipt(name) or name in given.of_others):
                report(name, read_if_present(given.path / name), f"is {how}")
    else:
        group = open_archive(given.path).table.get("group_name")
        name = min(archives, key=lambda archive: archive.group != group).path
        result.output = shard.files[name]
        archive = given.path.read_bytes()
        if archive != result.output:
            packers = f"libzstd {kpack.ZSTD_VERSION} and krepro"
            report(name, archive, f"holds the same objects, but was not packed as {packers} do")


def _file_mismatch(
    label: str, expected: bytes | None, rebuilt: bytes | None, cause: str, kept: Iterable[str] = ()
) -> Mismatch:
    """A side that lacks the file has an empty digest."""
    before = "" if expected is None else sha256(expected)
    after = "" if rebuilt is None else sha256(rebuilt)
    return Mismatch(label, before, after, [cause], list(kept))
