"""Find the versions of folders that could not be rebuilt, so that `gc` keeps them.

The checks are conservative: a version counts as irreplaceable whenever there is any doubt.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import Inputs, Kind
from krepro.errors import FormatError, KreproError
from krepro.formats import yaml_text
from krepro.model import manifest, op
from krepro.model.lock import BuiltObject, Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.progress import Progress, Step
from krepro.producers import PRODUCERS
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.remote.folder_versions import Version
from krepro.storage.graph import Graph
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.changes import changed_inputs

# An object's target and name. The op is left out, because it may have been renamed.
_ObjectId = tuple[str, str]


@dataclass(frozen=True)
class AssessedVersion:
    """A version of a folder, with an assessment of whether a rebuild would reproduce it."""

    version: Version
    digests: dict[str, str]  # the SHA-256 of each file; empty if the version has no valid lock
    doubt: str | None  # why a rebuild might not reproduce it; None if there is no such reason


def assess_by_locks(
    history: History, git: Graph, versions: Sequence[Version]
) -> list[AssessedVersion]:
    """Assess each version from the locks and the pins of all history.

    If an object was ever pinned, or came out in two ways from the same inputs, then every version
    that contains it is in doubt.
    """
    unreproducible = set(_objects_ever_pinned(history, git))
    reachable_commits = git.ancestors(None)
    digest_by_build_key: dict[str, str] = {}
    assessments = []
    objects_of_versions: list[set[_ObjectId]] = []
    for version in versions:
        lock = version.lock(history)
        if lock is None:
            doubt = "no valid lock says what it was built from"
            assessments.append(AssessedVersion(version, {}, doubt))
            objects_of_versions.append(set())
            continue
        assessment = AssessedVersion(version, lock.digests(), _doubt_from_lock(lock))
        if not assessment.doubt and version.commit and version.commit not in reachable_commits:
            assessment = replace(assessment, doubt="its commit is on no branch")
        assessments.append(assessment)
        objects_of_versions.append({(lock.target, name) for name in lock.objects})
        for built, key in _build_keys(lock):
            if digest_by_build_key.setdefault(key, built.sha256) != built.sha256:
                unreproducible.add((version.folder.target, built.name))

    for index, objects in enumerate(objects_of_versions):
        names = [name for _, name in objects & unreproducible]
        if names:
            doubt = f"{min(names)} does not reproduce"
            assessments[index] = replace(assessments[index], doubt=doubt)
    return assessments


def assess_by_commits(
    history: History, assessments: Sequence[AssessedVersion], progress: Progress
) -> Iterator[AssessedVersion]:
    """Yield each version again, with a doubt if its commit lacks something that it was built from.

    This copies each commit, so it is slow. Every version must have a valid lock.
    """
    by_commit: dict[str | None, list[AssessedVersion]] = {}
    for assessment in assessments:
        by_commit.setdefault(assessment.version.commit, []).append(assessment)
    for done, (commit, group) in enumerate(by_commit.items(), start=1):
        doubts = _doubts_from_commit(history, commit, [assessment.version for assessment in group])
        for assessment in group:
            doubt = doubts.get(assessment.version, "its commit cannot be read")
            yield replace(assessment, doubt=doubt)
        progress(Step(done, len(by_commit), "read", str(commit)))


def _doubts_from_commit(
    history: History, commit: str | None, versions: list[Version]
) -> dict[Version, str | None]:
    """Check versions against a copy of their commit. A version that cannot be checked is left out."""
    locks = {}
    for version in versions:
        lock = version.lock(history)
        assert lock is not None
        locks[version] = lock
    inputs: Inputs = frozenset().union(*(lock.inputs for lock in locks.values()))
    op_paths = {version.folder.op_path for version in versions}

    doubts = {}
    with contextlib.suppress(KreproError), temporary_copy(history, commit, op_paths) as copy:
        copy.fill(inputs)
        for version, lock in locks.items():
            doubts[version] = _doubt_from_copy(copy, version, lock)
    return doubts


def _build_keys(lock: Lock) -> Iterator[tuple[BuiltObject, str]]:
    """Yield each compiled object with each key that should determine its bytes.

    One key is the digest of its IR, and another is the digest of its recipe, inputs and row. Two
    objects with the same key and different bytes prove that the compile is not reproducible.
    """
    recipe = [lock.op_path, lock.target, lock.recipe.compiler_identity, lock.recipe.settings]

    @functools.cache
    def digest_with_recipe(inputs: Inputs) -> str:
        return digest_of([*recipe, sorted(map(repr, inputs))])

    for built in filter(lock.has_source_of, lock.objects.values()):
        if built.ir_sha256:
            yield built, built.ir_sha256
        if not built.gap:
            yield built, digest_of([digest_with_recipe(built.inputs), built.name, built.row])


def _doubt_from_lock(lock: Lock) -> str | None:
    """Return a reason, visible in the lock alone, why a rebuild might differ, or None."""
    for built in lock.objects.values():
        if not lock.has_source_of(built):
            return f"{built.name} has no source"
        if built.gap:
            return f"{built.name} may have inputs that its lock does not list"
        if built.quirks:
            return f"{built.name} came from krepro 0.1.0, and a rebuild may not give it"
    producer = PRODUCERS.get(lock.recipe.producer)
    if producer is None or lock.recipe.version > producer.recipe_version:
        return "a newer krepro built it"
    parts = lock.recipe.toolchain.parts if lock.recipe.toolchain else {}
    for library in producer.libraries:
        if library.key in parts:
            return f"it was built with toolchain.{library.key}, which git does not hold"
    return None


def _doubt_from_copy(copy: Copy, version: Version, lock: Lock) -> str | None:
    """Return what a copy of the version's commit lacks for a rebuild, or None if it is complete."""
    lacks_recipe = "its commit lacks the op.yaml or the toolchain that it was built with"
    committed_op = copy.ops.get(version.folder.op_path)
    if committed_op is None:
        return lacks_recipe
    if replace(recipe_for(copy, committed_op), version=lock.recipe.version) != lock.recipe:
        return lacks_recipe
    for inputs in {built.inputs for built in lock.objects.values()}:
        if changes := changed_inputs(copy, inputs, lock):
            return f"its commit lacks {changes[0].path} in the form that it was built from"
    if path := _find_file_outside_git(copy, lock):
        return f"git does not hold {path}, which it was built from"
    rewritten_manifest = manifest.write(committed_op, lock.target, lock.recipe, lock.objects)
    if sha256(rewritten_manifest) != lock.manifest_sha256:
        return "its commit would give another manifest"
    return None


def _find_file_outside_git(copy: Copy, lock: Lock) -> str | None:
    """Return an input that the copy has only through a link to this machine or through Git LFS."""
    paths = [path for path, kind, _ in lock.inputs if kind not in (Kind.ABSENT, Kind.IMPORT)]
    if lock.recipe.toolchain:
        paths.append(lock.recipe.toolchain.requirements)
    for path in sorted(paths):
        if not copy.contains(path) or copy.is_from_lfs(path):
            return path
    return None


def _objects_ever_pinned(history: History, git: Graph) -> Iterator[_ObjectId]:
    """Yield each object that any past or present op.yaml pins.

    Only the key `pinned` is read, so that a mistake elsewhere in an old op.yaml hides no pin.
    """
    files: set[tuple[str | None, str]] = set(git.changes([op.FILE]))
    files.update((None, path) for path in git.working_tree_files([op.FILE]))
    for commit, path in files:
        with contextlib.suppress(FormatError, AttributeError, LookupError, TypeError):
            content = old_text_as_utf8(history.read(commit, path) or b"")
            for pin in yaml_text.read(content, path).plain()["pinned"]:
                yield pin["target"].lower(), pin["name"]
