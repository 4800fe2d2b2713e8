"""Build a release's objects again from its commit, and make its tarballs from them."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, CouldNotCheckError, KreproError
from krepro.formats import kpack, tarball
from krepro.model.filters import Filters, architectures
from krepro.model.finding import errors_in
from krepro.model.folder import Folder
from krepro.model.op import FILE as OP_FILE
from krepro.model.progress import Progress, ignore_progress
from krepro.model.workspace import Workspace
from krepro.provenance.artifact import Artifact, Query
from krepro.provenance.commit_choice import CommitChoice, copy_commit
from krepro.provenance.mismatch import Mismatch
from krepro.provenance.rebuild import Rebuilt, compile_objects
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.release import layout
from krepro.release.contents import read_objects
from krepro.release.output import require_unused
from krepro.release.shard_places import ShardPlaces
from krepro.release.statements import Statement
from krepro.release.verify import verify
from krepro.shards.contents import build_shards
from krepro.storage.files import write_tree
from krepro.workspace.selection import Selection

_MOST_NAMED_FILES = 20


def names_a_release(what: str, entry: str | None) -> bool:
    """Return whether the arguments of `rebuild` name the folder of a release, or one whole tarball."""
    path = Path(what)
    try:
        if path.is_dir():
            return any(layout.arch_of(tar.name) for tar in path.glob(layout.tarball_name("*")))
        return entry is None and path.name.endswith(layout.TARBALL_SUFFIX) and path.exists()
    except OSError:  # The text is too long to be a file name.
        return False


def require_usable_output(release: Path, output: Path) -> None:
    """Raise KreproError if `--output` would change the release, or put a folder in a file's place."""
    folder = release if release.is_dir() else release.parent
    if not (release.is_dir() or any(folder.glob(layout.statement_name("*")))):
        return  # A tarball on its own has no folder to protect.
    if Path(os.path.realpath(output)).is_relative_to(os.path.realpath(folder)):
        raise KreproError(
            f"{output}: lies in the release's folder, which must not change; "
            "give --output a path outside it"
        )
    if release.is_dir():
        require_unused(output, "--output")


def rebuild_release(
    workspace: Workspace,
    query: Query,
    conditions: CompileConditions,
    progress: Progress = ignore_progress,
) -> Rebuilt:
    """Compile a release's objects from its commit, pack them, and compare the tarballs."""
    path = Path(query.what)
    folder = path if path.is_dir() else path.parent
    statements = _read_statements(folder, _selected_arches(query, path))
    history = History(workspace)
    commit = history.git.resolve(statements[0].release.commit)
    shards = {statement.arch: _folders_of(history, commit, statement) for statement in statements}
    op_paths = {each.op_path for folders in shards.values() for each in folders}

    result = Rebuilt("release", commit)
    with temporary_copy(history, commit, op_paths) as copy:
        hits = _shipped_objects(copy, shards)
    pinned = _find_pinned(history, commit, hits)
    pinned_paths = {hit.path for hit in pinned}
    given = _read_given_objects(
        folder, statements, [*pinned, *(hit for hit in hits if not hit.has_source)]
    )
    choice = CommitChoice(commit, [hit for hit in hits if hit.path not in pinned_paths])
    artifact = Artifact("shard", choice.hits, imported=given)
    with copy_commit(history, choice) as copy:
        objects = compile_objects(history, artifact, copy, choice, conditions, progress, result)
    for hit in pinned:
        if hit.built.sha256 not in given:
            raise CheckFailedError(f"{folder}: lacks the pinned object {hit.label} of its commit")
        objects[hit.path] = given[hit.built.sha256]
        result.notes.append(
            f"{hit.label} is pinned, so it was copied from the release, not compiled"
        )
    if result.verdict != "identical":
        return result

    # The compiles could have written to their copy, so the shards are packed in a fresh one.
    tarballs = {}
    with temporary_copy(history, commit, op_paths) as copy:
        write_tree(copy.root, objects)
        time = history.git.commit(commit).time
        for statement in statements:
            name = layout.tarball_name(statement.arch)
            tarballs[name] = _repack(copy, statement, shards[statement.arch], time, result)
    result.output = tarballs if path.is_dir() else tarballs[path.name]
    return result


def _selected_arches(query: Query, path: Path) -> tuple[str, ...]:
    """Return the architectures to rebuild, or none for all, and refuse what could have no effect."""
    filters = query.filters
    by_arch = Filters(targets=filters.targets, arches=filters.arches)
    if query.entry or query.revision or filters != (by_arch if path.is_dir() else Filters()):
        raise KreproError(
            f"{path}: a release names its own commit and ops; give nothing but --arch with its "
            "folder, or one of its tarballs alone"
        )
    if path.is_dir():
        return tuple(architectures([*filters.targets, *filters.arches]))
    arch = layout.arch_of(path.name)
    if arch is None or not path.with_name(layout.statement_name(arch)).exists():
        raise KreproError(
            f"{path}: has no statement beside it that names its commit; give the tarball in its "
            "release's folder, or add the name of one object, as `krepro trace` lists them"
        )
    return (arch,)


def _read_statements(folder: Path, arches: tuple[str, ...]) -> list[Statement]:
    verified = verify(folder, None, arches)
    if errors := errors_in(verified.findings):
        raise CheckFailedError(f"{errors[0].path}: {errors[0].message}; {errors[0].repair}")
    return list(verified.statements.values())


def _folders_of(history: History, commit: str, statement: Statement) -> list[Folder]:
    """Return the folders that a statement names, or raise an error if its commit lacks one."""
    recorded = {folder.path: folder for folder in history.folders(commit)}
    for path in statement.folders:
        folder = recorded.get(path)
        op = history.op(commit, folder.op_path) if folder else None
        if not (folder and op and folder.target in op.targets):
            raise CouldNotCheckError(
                f"the release names {path}, which this workspace lacks at {commit[:12]}; "
                "run this in the workspace that made it, with its submodules checked out"
            )
    return [recorded[path] for path in statement.folders]


def _shipped_objects(copy: Copy, shards: Mapping[str, list[Folder]]) -> list[Hit]:
    """Return each object that the commit packs into one of the shards, once."""
    hits = {}
    for arch, folders in shards.items():
        for entry in ShardPlaces.of(copy, arch, folders).entries:
            folder, lock = entry.stored.folder, copy.lock(entry.stored.folder)
            assert lock is not None
            hit = Hit(folder, lock.objects[entry.stored.built.name], lock, copy.commit)
            hits[hit.path] = hit
    return [hits[path] for path in sorted(hits)]


def _find_pinned(history: History, commit: str, hits: list[Hit]) -> list[Hit]:
    """Return the objects that the commit pins, as a compile does not always give their bytes."""
    # Pins are read together with the rows, which today's rules may refuse in an old commit.
    op_paths = {hit.folder.op_path for hit in hits if hit.has_source}
    with_pins = {
        path for path in op_paths if b"pinned" in (history.read(commit, f"{path}/{OP_FILE}") or b"")
    }
    with temporary_copy(history, commit, with_pins, with_rows=True) as copy:
        return [
            hit
            for hit in hits
            if hit.folder.op_path in with_pins
            and copy.ops[hit.folder.op_path].is_pinned(hit.folder.target, hit.built)
        ]


def _read_given_objects(
    folder: Path, statements: list[Statement], hits: list[Hit]
) -> dict[str, bytes]:
    """Return the bytes of those of these objects that the release has, by SHA-256."""
    wanted = {hit.built.sha256 for hit in hits}
    given: dict[str, bytes] = {}
    for statement in statements:
        if len(given) < len(wanted):
            for content in read_objects(folder / layout.tarball_name(statement.arch), statement):
                if (digest := sha256(content)) in wanted:
                    given[digest] = content
    return given


def _repack(
    copy: Copy, statement: Statement, folders: list[Folder], time: int, result: Rebuilt
) -> bytes:
    """Return one architecture's tarball, and add it to the mismatches of `result` if it differs."""
    (shard,) = build_shards(copy, Selection({statement.arch: folders}, []))
    places = ShardPlaces.of(copy, statement.arch, folders)
    members = [(name, shard.files[path]) for name, path in places.members(shard.files)]
    content = b"".join(tarball.write(members, time))
    if sha256(content) != statement.tarball_sha256:
        rebuilt = {name.removeprefix(layout.CONTENT): sha256(file) for name, file in members}
        causes = list(_differences(statement, rebuilt))[:_MOST_NAMED_FILES]
        name = layout.tarball_name(statement.arch)
        result.mismatches.append(Mismatch(name, statement.tarball_sha256, sha256(content), causes))
    return content


def _differences(statement: Statement, rebuilt: Mapping[str, str]) -> Iterator[str]:
    """Yield the reasons why a rebuilt tarball, whose files have these digests, differs."""
    if statement.zstd != kpack.ZSTD_VERSION:
        yield f"libzstd {statement.zstd} compressed the release, and this is {kpack.ZSTD_VERSION}"
    if rebuilt == statement.files:
        yield "it holds the same files"
    for place in sorted(rebuilt.keys() | statement.files.keys()):
        if place not in rebuilt:
            yield f"{place} is only in the release"
        elif place not in statement.files:
            yield f"{place} is missing from the release"
        elif rebuilt[place] != statement.files[place]:
            yield f"{place} differs"
