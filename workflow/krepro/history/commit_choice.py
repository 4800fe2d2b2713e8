"""Choose the commit to rebuild from: one that records the objects, and holds their inputs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from krepro.errors import CouldNotCheckError, FormatError
from krepro.history.revisions import History
from krepro.history.search import Hit
from krepro.history.temporary_copy import Copy, aside
from krepro.model import op, params, tuning_file
from krepro.model.authored import Authored
from krepro.model.folder import Folder
from krepro.model.lock import Lock, inputs_of
from krepro.model.repairs import command
from krepro.workspace.changes import changed_inputs

_COMMITS_TRIED = 20  # of those that record the same objects


@dataclass(frozen=True)
class Choice:
    """A commit, or None for the working tree, and the objects as its locks record them."""

    commit: str | None
    hits: list[Hit]


@contextlib.contextmanager
def best_copy(
    history: History, hits: list[Hit], *, whole: bool, is_best: Callable[[Copy, Choice], bool]
) -> Iterator[tuple[Copy, Choice]]:
    """A filled copy of the first commit that `is_best`, or else of the first that will do.

    With `whole`, the commit's folders must hold no other object.
    """
    op_paths = {hit.folder.op_path for hit in hits}
    faults: list[str] = []
    usable = []
    for choice in itertools.islice(_choices(history, hits, whole=whole), _COMMITS_TRIED):
        with aside(history, choice.commit, op_paths) as copy:
            if wrong := _fill(copy, choice.hits):
                faults.append(_why_it_is_wrong(history, choice.commit, wrong))
            elif is_best(copy, choice):
                yield copy, choice
                return
            else:
                usable.append(choice)
    if not usable:
        raise CouldNotCheckError(
            faults[0] if faults else "no single commit records all of its objects"
        )
    with aside(history, usable[0].commit, op_paths) as copy:
        _fill(copy, usable[0].hits)
        yield copy, usable[0]


def _why_it_is_wrong(history: History, commit: str | None, path: str) -> str:
    for submodule in history.git.unreadable_submodules(commit) if commit else ():
        if f"{path}/".startswith(f"{submodule}/"):
            update = command("git", "submodule", "update", "--init", "--recursive", "--", submodule)
            return (
                f"{path} lies in the submodule {submodule}, and this clone lacks the commit that the "
                f"objects were built from; run `{update}`, and `git fetch` in it"
            )
    return f"{path} was never committed as it was when the objects were built"


def _fill(copy: Copy, hits: list[Hit]) -> str | None:
    """Returns an input that is not the recorded one, if there is any."""
    inputs = inputs_of(hit.built for hit in hits)
    copy.fill(inputs)
    copy.borrow(inputs)
    for hit in hits:
        if changes := changed_inputs(copy, hit.built.inputs, hit.lock):
            return changes[0].path
    if copy.commit:
        copy.detach(inputs)
    return None


def _choices(history: History, hits: list[Hit], *, whole: bool) -> Iterator[Choice]:
    tried = set()
    for commit in _candidates(history, hits):
        if commit not in tried:
            tried.add(commit)
            if recorded := _as_recorded(history, commit, hits, whole=whole):
                yield Choice(commit, recorded)


def _candidates(history: History, hits: list[Hit]) -> Iterator[str | None]:
    """The likeliest first."""
    own = {hit.commit for hit in hits}
    if len(own) == 1 and None not in own:
        yield own.pop()
    head = history.git.head()
    yield head
    yield None
    if head is None:
        return
    paths = {params.FILE}
    for hit in hits:
        paths |= {hit.folder.lock, f"{hit.folder.op_path}/{op.FILE}"}
        paths.add(hit.folder.path + tuning_file.SUFFIX)
    inputs = inputs_of(hit.built for hit in hits)
    paths |= {each.path for each in inputs if not each.path.startswith("..")}
    yield from history.git.commits_touching(sorted(paths))


def _as_recorded(
    history: History, commit: str | None, hits: list[Hit], *, whole: bool
) -> list[Hit]:
    """Empty unless that commit records them all."""
    recorded = []
    locks = {}
    for hit in hits:
        try:
            lock = history.lock(commit, hit.folder)
        except FormatError:
            return []
        built = lock.trusted.get(hit.built.name) if lock else None
        if lock is None or built is None or built.sha256 != hit.built.sha256:
            return []
        recorded.append(replace(hit, built=built, lock=lock, commit=commit))
        locks[hit.folder] = lock
    if whole and not all(
        _is_whole(history, commit, hits, folder, locks[folder]) for folder in locks
    ):
        return []
    return recorded


def _is_whole(
    history: History, commit: str | None, hits: list[Hit], folder: Folder, lock: Lock
) -> bool:
    """Authored descriptors, and tuning, may put only some of a folder's objects into a shard."""
    names = {hit.built.name for hit in hits if hit.folder == folder}
    if len(names) == len(lock.objects):
        return True
    its_op = history.op(commit, folder.op_path)
    return its_op is not None and (
        isinstance(its_op.form, Authored) or its_op.as_shipped(folder.target, lock).keys() == names
    )
