"""Choose the commit to rebuild from: one that records the objects and contains their inputs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from krepro.errors import CouldNotCheckError, FormatError
from krepro.model import op, params, tuning_file
from krepro.model.authored import Authored
from krepro.model.folder import Folder
from krepro.model.lock import Lock, inputs_of
from krepro.model.repairs import command
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.workspace.changes import changed_inputs

_MAX_COMMITS_TRIED = 20  # among the commits that record the same objects


@dataclass(frozen=True)
class CommitChoice:
    """A commit to rebuild from, and the objects as that commit's locks record them."""

    commit: str | None  # None is the working tree
    hits: list[Hit]


@contextlib.contextmanager
def copy_best_commit(
    history: History,
    hits: list[Hit],
    *,
    whole_folders: bool,
    is_preferred: Callable[[Copy, CommitChoice], bool] | None = None,
) -> Iterator[tuple[Copy, CommitChoice]]:
    """Yield a filled temporary copy of a commit from which the objects can be rebuilt.

    It is the first usable commit that `is_preferred` accepts, or else the first usable commit.
    With `whole_folders`, the commit's folders must ship no objects besides `hits`.
    """
    op_paths = {hit.folder.op_path for hit in hits}
    choices = _commits_recording(history, hits, whole_folders=whole_folders)
    problems = []
    usable = []
    for choice in itertools.islice(choices, _MAX_COMMITS_TRIED):
        with temporary_copy(history, choice.commit, op_paths) as copy:
            if changed_path := _fill_and_compare_inputs(copy, choice.hits):
                problems.append(_explain_changed_input(history, choice.commit, changed_path))
            elif is_preferred is None or is_preferred(copy, choice):
                yield copy, choice
                return
            else:
                usable.append(choice)
    if not usable:
        message = problems[0] if problems else "no single commit records all of these objects"
        raise CouldNotCheckError(message)

    fallback = usable[0]
    with temporary_copy(history, fallback.commit, op_paths) as copy:
        _fill_and_compare_inputs(copy, fallback.hits)
        yield copy, fallback


@contextlib.contextmanager
def copy_commit(history: History, choice: CommitChoice) -> Iterator[Copy]:
    """Yield a filled temporary copy of exactly this commit, which must have the objects' inputs."""
    op_paths = {hit.folder.op_path for hit in choice.hits}
    with temporary_copy(history, choice.commit, op_paths) as copy:
        if changed_path := _fill_and_compare_inputs(copy, choice.hits):
            raise CouldNotCheckError(_explain_changed_input(history, choice.commit, changed_path))
        yield copy


def _explain_changed_input(history: History, commit: str | None, path: str) -> str:
    """Return a message that says why a commit lacks the recorded version of an input."""
    submodules = history.git.unreadable_submodules(commit) if commit else []
    for submodule in submodules:
        if f"{path}/".startswith(f"{submodule}/"):
            update = command("git", "submodule", "update", "--init", "--recursive", "--", submodule)
            return (
                f"{path} lies in the submodule {submodule}, and this clone lacks the commit that the "
                f"objects were built from; run `{update}`, and `git fetch` in it"
            )
    return f"{path} was never committed as it was when the objects were built"


def _fill_and_compare_inputs(copy: Copy, hits: list[Hit]) -> str | None:
    """Fill the copy, and return the path of an input that is not as recorded, or None."""
    inputs = inputs_of(hit.built for hit in hits)
    copy.fill(inputs)
    copy.borrow(inputs)
    for hit in hits:
        if changes := changed_inputs(copy, hit.built.inputs, hit.lock):
            return changes[0].path
    if copy.commit:
        copy.copy_external_inputs(inputs)
    return None


def _commits_recording(
    history: History, hits: list[Hit], *, whole_folders: bool
) -> Iterator[CommitChoice]:
    """Yield each candidate commit whose locks record all of the objects."""
    tried = set()
    for commit in _candidate_commits(history, hits):
        if commit in tried:
            continue
        tried.add(commit)
        recorded = _hits_at(history, commit, hits, whole_folders=whole_folders)
        if recorded:
            yield CommitChoice(commit, recorded)


def _candidate_commits(history: History, hits: list[Hit]) -> Iterator[str | None]:
    """Yield the commits that are worth trying, the likeliest first. None is the working tree."""
    commits_of_hits = {hit.commit for hit in hits}
    if len(commits_of_hits) == 1 and None not in commits_of_hits:
        yield commits_of_hits.pop()
    head = history.git.head()
    yield head
    yield None
    if head is None:
        return

    paths = {params.FILE}
    for hit in hits:
        paths.add(hit.folder.lock)
        paths.add(f"{hit.folder.op_path}/{op.FILE}")
        paths.add(hit.folder.path + tuning_file.SUFFIX)
    inputs = inputs_of(hit.built for hit in hits)
    paths |= {path for path, _, _ in inputs if not path.startswith("..")}
    yield from history.git.commits_touching(sorted(paths))


def _hits_at(
    history: History, commit: str | None, hits: list[Hit], *, whole_folders: bool
) -> list[Hit]:
    """Return the objects as a commit records them, or an empty list unless it records them all."""
    recorded = []
    locks = {}
    for hit in hits:
        try:
            lock = history.lock(commit, hit.folder)
        except FormatError:
            return []
        if lock is None:
            return []
        built = lock.trusted_object(hit.built.name)
        if built is None or built.sha256 != hit.built.sha256:
            return []
        recorded.append(replace(hit, built=built, lock=lock, commit=commit))
        locks[hit.folder] = lock
    if whole_folders:
        for folder, lock in locks.items():
            if not _covers_folder(history, commit, hits, folder, lock):
                return []
    return recorded


def _covers_folder(
    history: History, commit: str | None, hits: list[Hit], folder: Folder, lock: Lock
) -> bool:
    """Return whether `hits` has every object that a folder ships at a commit.

    Authored descriptors, and tuning, may put only some of a folder's objects into a shard.
    """
    names = {hit.built.name for hit in hits if hit.folder == folder}
    if len(names) == len(lock.objects):
        return True
    committed_op = history.op(commit, folder.op_path)
    if committed_op is None:
        return False
    if isinstance(committed_op.form, Authored):
        return True
    return committed_op.as_shipped(folder.target, lock).keys() == names
