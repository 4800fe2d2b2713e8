"""Which versions of a folder could not be made again. Whatever is in doubt counts among them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from krepro.common.digests import digest_of, sha256
from krepro.common.inputs import Kind
from krepro.errors import FormatError, KreproError
from krepro.formats import yaml_text
from krepro.history.revisions import History
from krepro.history.temporary_copy import Copy, aside
from krepro.model import manifest, op
from krepro.model.lock import BuiltObject, Lock
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.progress import Progress, Step
from krepro.producers import PRODUCERS
from krepro.remote.folder_versions import Version
from krepro.storage.graph import Graph
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.changes import changed_inputs

_Object = tuple[str, str]  # its target and its name. Its op may have been renamed


@dataclass(frozen=True)
class Judged:
    """A version, with what its lock says of it."""

    version: Version
    digests: dict[str, str]  # by file; empty if it has no sound lock
    doubt: str | None  # why it might not come out again


def judge(history: History, git: Graph, versions: Sequence[Version]) -> list[Judged]:
    """By the locks and pins of all history: an object that varied once may do so in any version."""
    varying = set(_pinned(history, git))
    lasting = git.ancestors(None)
    digest_by_cause: dict[str, str] = {}
    judged = []
    objects: list[set[_Object]] = []
    for version in versions:
        lock = version.lock(history)
        doubt = _doubt_about(lock)
        if version.commit and version.commit not in lasting:
            doubt = doubt or "its commit is on no branch"
        judged.append(Judged(version, lock.digests() if lock else {}, doubt))
        objects.append({(lock.target, name) for name in lock.objects} if lock else set())
        for built, cause in _causes_of(lock) if lock else ():
            if digest_by_cause.setdefault(cause, built.sha256) != built.sha256:
                varying.add((version.folder.target, built.name))

    for number, its_objects in enumerate(objects):
        if names := sorted(name for _, name in its_objects & varying):
            judged[number] = replace(judged[number], doubt=f"{names[0]} does not reproduce")
    return judged


def against_their_commits(
    history: History, judged: Sequence[Judged], progress: Progress
) -> Iterator[Judged]:
    """Doubt those whose commit lacks what they were built from, as a rebuild would find."""
    by_commit: dict[str | None, list[Judged]] = {}
    for each in judged:
        by_commit.setdefault(each.version.commit, []).append(each)
    for done, (commit, sharing) in enumerate(by_commit.items(), start=1):
        locks = {each.version: each.version.lock(history) for each in sharing}
        doubts: dict[Version, str | None] = {}
        try:
            with aside(history, commit, {each.folder.op_path for each in locks}) as copy:
                copy.fill(frozenset().union(*(lock.inputs for lock in locks.values() if lock)))
                for version, lock in locks.items():
                    assert lock is not None
                    doubts[version] = _lack_in(copy, version, lock)
        except KreproError:
            pass
        for each in sharing:
            yield replace(each, doubt=doubts.get(each.version, "its commit cannot be read"))
        progress(Step(done, len(by_commit), "read", str(commit)))


def _causes_of(lock: Lock) -> Iterator[tuple[BuiltObject, str]]:
    """Digests that should each decide an object's bytes: of its IR, and of all that went into it."""
    recipe = [lock.op_path, lock.target, lock.recipe.compiler_identity, lock.recipe.settings]
    of_inputs = functools.cache(lambda inputs: digest_of([*recipe, sorted(map(repr, inputs))]))
    for built in filter(lock.has_source_of, lock.objects.values()):
        if built.ir_sha256:
            yield built, built.ir_sha256
        if not built.gap:
            yield built, digest_of([of_inputs(built.inputs), built.name, built.row])


def _doubt_about(lock: Lock | None) -> str | None:
    if lock is None:
        return "no sound lock says what it was made from"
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


def _lack_in(copy: Copy, version: Version, lock: Lock) -> str | None:
    its_op = copy.ops.get(version.folder.op_path)
    if (
        its_op is None
        or replace(recipe_for(copy, its_op), version=lock.recipe.version) != lock.recipe
    ):
        return "its commit lacks the op.yaml or the toolchain that it was built with"
    for inputs in {built.inputs for built in lock.objects.values()}:
        if changes := changed_inputs(copy, inputs, lock):
            return f"its commit lacks {changes[0].path} as it was built from"
    if path := next(_not_in_git(copy, lock), None):
        return f"git does not hold {path}, which it was built from"
    if (
        sha256(manifest.write(its_op, lock.target, lock.recipe, lock.objects))
        != lock.manifest_sha256
    ):
        return "its commit would give another manifest"
    return None


def _not_in_git(copy: Copy, lock: Lock) -> Iterator[str]:
    """Yield each file that the copy has only by way of this machine, or this working tree."""
    files = [each.path for each in lock.inputs if each.kind not in (Kind.ABSENT, Kind.IMPORT)]
    files += [lock.recipe.toolchain.requirements] if lock.recipe.toolchain else []
    yield from (path for path in sorted(files) if not copy.holds(path) or copy.is_from_lfs(path))


def _pinned(history: History, git: Graph) -> Iterator[_Object]:
    """It reads no other key, so that a slip elsewhere in an old op.yaml hides no pin."""
    here = ((None, path) for path in git.files_here([op.FILE]))
    for commit, path in {*here, *git.changes([op.FILE])}:
        with contextlib.suppress(FormatError, AttributeError, LookupError, TypeError):
            content = old_text_as_utf8(history.read(commit, path) or b"")
            for pin in yaml_text.read(content, path).plain()["pinned"]:
                yield pin["target"].lower(), pin["name"]
