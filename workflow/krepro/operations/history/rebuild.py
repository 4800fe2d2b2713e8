"""Build an object, a folder or a shard again from its commit's inputs, and compare."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common import confinement
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError, KreproError
from krepro.formats import kpack
from krepro.model import manifest, params
from krepro.model.folder import MANIFEST, Folder
from krepro.model.workspace import Workspace
from krepro.operations.history.artifact import Artifact
from krepro.operations.history.copies import Copy, aside
from krepro.operations.history.recompile import (
    KEPT,
    Mismatch,
    inputs_of,
    mismatch_of,
    recompile,
    requests_in,
)
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit
from krepro.operations.merging import sides_of_lock
from krepro.operations.selection import Selection
from krepro.operations.shards import layout
from krepro.operations.shards.contents import contents_of
from krepro.operations.shards.describe import describe
from krepro.operations.stages.pack import Packed, shard_files
from krepro.operations.survey.sources import changed_inputs
from krepro.operations.unpack import open_archive
from krepro.storage.files import read_if_present, tree_differences, write_atomically, write_tree

_COMMITS_TRIED = 20  # of those that record the same objects


@dataclass
class Rebuilt:
    commit: str | None
    objects: int
    without_source: int = 0  # imported objects of a shard, which are packed again as they are
    mismatches: list[Mismatch] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # a single file has the name ""
    notes: list[str] = field(default_factory=list)  # what the verdict does not cover


def rebuild(history: History, artifact: Artifact) -> Rebuilt:
    """It runs that commit's kernel sources, which are Python, as confined as the system allows."""
    hits = artifact.hits[:1] if artifact.kind == "object" else artifact.hits
    if not any(hit.has_source for hit in hits):
        origin = hits[0].record.recipe.settings.get("origin")
        raise CheckFailedError(
            f"{hits[0].folder.path}: has no source to rebuild; it was imported prebuilt from {origin}"
        )
    with _checkout(history, artifact, hits) as (commit, copy, recorded):
        compiled = [hit for hit in recorded if hit.has_source]
        result = Rebuilt(commit, len(compiled), without_source=len(recorded) - len(compiled))
        result.notes += [
            f"{path} came from the working tree, as git lacks it" for path in copy.borrowed
        ]
        for hit in recorded:
            if not hit.has_source:
                result.files[f"{hit.folder.path}/{hit.built.file}"] = artifact.prebuilt[
                    hit.built.sha256
                ]
        for hit, outcome in recompile(copy, requests_in(copy, compiled, commit), is_confined=True):
            if mismatch := mismatch_of(history, hit, outcome, artifact.content):
                result.mismatches.append(mismatch)
            if isinstance(outcome, bytes):
                result.files[f"{hit.folder.path}/{hit.built.file}"] = outcome
    result.mismatches.sort(key=lambda mismatch: mismatch.label)
    if shortfall := confinement.shortfall():
        result.notes.append(f"that commit's code has run, and {shortfall}")
    # A new copy, since the compiles could write to theirs.
    with aside(history, commit, {hit.folder.op_path for hit in recorded}) as copy:
        if artifact.kind == "object":
            result.files = {"": next(iter(result.files.values()))} if result.files else {}
        elif artifact.kind == "folder":
            _add_manifests(copy, recorded, result)
            if artifact.path is not None:
                _compare_with_folder(history, recorded[0], result)
        elif result.mismatches:
            result.files = {}
        else:
            write_tree(copy.root, result.files)
            _repack(history, artifact, copy, recorded, result)
    return result


def write_output(result: Rebuilt, output: Path) -> None:
    if "" in result.files:
        write_atomically(output, result.files[""])
    elif result.files:
        if output.exists() and any(output.iterdir()):
            raise KreproError(f"{output}: is not empty; give --output a new folder")
        write_tree(output, result.files)


@contextlib.contextmanager
def _checkout(
    history: History, artifact: Artifact, hits: list[Hit]
) -> Iterator[tuple[str | None, Copy, list[Hit]]]:
    """A copy of the best revision that records these objects and holds their inputs."""
    op_paths = {hit.folder.op_path for hit in hits}
    fault, usable = "no single commit records all of its objects", []
    for _, (commit, recorded) in zip(
        range(_COMMITS_TRIED), _revisions(history, artifact, hits), strict=False
    ):
        with aside(history, commit, op_paths) as copy:
            if wrong := _fill(copy, recorded):
                fault = f"{wrong} was never committed as it was when the objects were built"
            elif _has_same_descriptors(artifact, copy, recorded):
                yield commit, copy, recorded
                return
            else:
                usable.append((commit, recorded))
    if not usable:
        raise CheckFailedError(f"cannot rebuild it: {fault}")
    commit, recorded = usable[0]
    with aside(history, commit, op_paths) as copy:
        _fill(copy, recorded)
        yield commit, copy, recorded


def _fill(copy: Copy, hits: list[Hit]) -> str | None:
    """Returns an input that is not the recorded one, if there is any."""
    inputs = inputs_of(hits)
    copy.fill(inputs)
    copy.borrow(inputs)
    for hit in hits:
        if changes := changed_inputs(copy, hit.built.inputs, hit.record.version):
            return changes[0].path
    return None


def _revisions(
    history: History, artifact: Artifact, hits: list[Hit]
) -> Iterator[tuple[str | None, list[Hit]]]:
    folders = sorted({hit.folder for hit in hits})

    def candidates() -> Iterator[str | None]:
        own = {hit.commit for hit in hits}
        yield from own - {None} if len(own) == 1 else ()
        yield history.git.head()
        yield None
        if history.git.head():
            paths = [path for f in folders for path in (f.lock, f"{f.op_path}/op.yaml")]
            inputs = {each.path for each in inputs_of(hits) if not each.path.startswith("..")}
            yield from history.git.commits_touching([params.FILE, *paths, *sorted(inputs)])

    seen = set()
    for commit in candidates():
        if commit not in seen:
            seen.add(commit)
            with contextlib.suppress(FormatError):
                if recorded := _as_recorded(history, commit, hits, whole=artifact.kind != "object"):
                    yield commit, recorded


def _as_recorded(
    history: History, commit: str | None, hits: list[Hit], *, whole: bool
) -> list[Hit]:
    recorded, sizes = [], {}
    for hit in hits:
        record = history.record(commit, hit.folder)
        built = record.trusted.get(hit.built.name) if record else None
        if record is None or built is None or built.sha256 != hit.built.sha256:
            return []
        recorded.append(replace(hit, built=built, record=record, commit=commit))
        sizes[hit.folder] = len(record.objects)
    return [] if whole and sum(sizes.values()) != len(hits) else recorded


def _add_manifests(copy: Workspace, recorded: list[Hit], result: Rebuilt) -> None:
    records = {hit.folder: hit.record for hit in recorded}
    for folder, record in records.items():
        path = f"{folder.path}/{MANIFEST}"
        content = manifest.write(
            copy.ops[folder.op_path], folder.target, record.recipe, record.objects
        )
        result.files[path] = content
        if sha256(content) != record.manifest_sha256:
            cause = "differs from the recorded manifest; op.yaml changed without a regeneration"
            result.mismatches.append(
                Mismatch(path, record.manifest_sha256, sha256(content), [cause])
            )
    if len(records) == 1:
        result.files = {
            name.removeprefix(f"{folder.path}/"): data for name, data in result.files.items()
        }


def _compare_with_folder(history: History, hit: Hit, result: Rebuilt) -> None:
    """So far the objects were compared with the lock. The folder's files are what ships."""
    name, folder = hit.folder.path, history.workspace.root / hit.folder.path
    here = sides_of_lock(history.workspace, hit.folder)
    if not (folder.is_dir() and any(each.contents == hit.record.contents for each in here)):
        result.notes.append(
            f"{name} has no data of that revision here, so only its lock's digests were compared"
        )
    elif not result.mismatches:
        for file, how in tree_differences(folder, result.files):
            stored, rebuilt = read_if_present(folder / file), result.files.get(file)
            if stored != rebuilt:  # DVC may have made it a link to its cache
                cause = f"is {how} in the folder; `krepro status` prints the repair"
                result.mismatches.append(_file_mismatch(f"{name}/{file}", stored, rebuilt, cause))


def _shard_of(artifact: Artifact, recorded: list[Hit]) -> tuple[Path, str, list[Folder]]:
    """Its path, its architecture, and its folders in the order in which they were packed."""
    assert artifact.path is not None
    is_folder = artifact.path.is_dir()
    arch = (
        artifact.path.resolve().name
        if is_folder
        else next(iter(open_archive(artifact.path).entries))[1]
    )
    return artifact.path, arch, list(dict.fromkeys(hit.folder for hit in recorded))


def _has_same_descriptors(artifact: Artifact, copy: Workspace, recorded: list[Hit]) -> bool:
    """Commits with the same objects can differ in priorities or in the heuristic dialect."""
    if artifact.kind != "shard" or artifact.path is None or not artifact.path.is_dir():
        return True
    path, arch, folders = _shard_of(artifact, recorded)
    files = contents_of(arch, folders, describe(copy, folders)).files
    return all(
        read_if_present(path / name) == files[name] for name in files if name.endswith(".json")
    )


def _repack(
    history: History, artifact: Artifact, copy: Workspace, recorded: list[Hit], result: Rebuilt
) -> None:
    path, arch, folders = _shard_of(artifact, recorded)
    ((_, files),) = shard_files(copy, Selection({arch: folders}, []), Packed())
    archive = layout.archive_path(arch)
    if path.is_dir():
        result.files = files
        differing = [
            (name, path / name, f"is {how}")
            for name, how in tree_differences(path, files)
            if not (how == "missing" and name.endswith(layout.SIDECAR_SUFFIX))  # never installed
        ]
    else:
        result.files = {"": files[archive]}
        cause = f"holds the same objects, but was not packed as libzstd {kpack.ZSTD_VERSION} and krepro do"
        differing = [] if path.read_bytes() == files[archive] else [(archive, path, cause)]
    for name, place, cause in differing:
        pair = {"expected": read_if_present(place), "rebuilt": files.get(name)}
        kept = {
            f"{KEPT}/{arch}/{side}/{name}": data for side, data in pair.items() if data is not None
        }
        write_tree(history.workspace.root, kept)
        result.mismatches.append(
            _file_mismatch(f"{arch}/{name}", pair["expected"], pair["rebuilt"], cause, kept)
        )


def _file_mismatch(
    label: str, expected: bytes | None, rebuilt: bytes | None, cause: str, kept: Iterable[str] = ()
) -> Mismatch:
    """A side that lacks the file has an empty digest."""
    before, after = ("" if each is None else sha256(each) for each in (expected, rebuilt))
    return Mismatch(label, before, after, [cause], list(kept))
