"""List the commits that changed a workspace's locks, and read those locks in bulk."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from krepro.errors import FormatError, NewerFormatError
from krepro.model import lock_file
from krepro.model.folder import LOCK_SUFFIX, Folder, folders_of_locks
from krepro.model.lock import Lock
from krepro.provenance.revisions import History
from krepro.storage.checkout import Checkout
from krepro.storage.git import Commit
from krepro.storage.graph import FileEdit, Graph

_BLOBS_AT_A_TIME = 100  # This bounds the memory that git's output takes.
_OBJECT_DIGEST = re.compile(rb'"sha256":\s*"([0-9a-f]{64})"')


@dataclass(frozen=True, eq=False)
class Step:
    """A commit, or the working tree, with the locks that it changed.

    A merge has changed a lock that differs from every parent's, or from that of a parent whose
    branch had changed it.
    """

    commit: Commit | None  # None is the working tree
    parents: tuple[str | None, ...]  # The first commit has the one parent None.
    edits: dict[Folder, FileEdit]
    # The other locks that a merge takes from one parent to another.
    carried: dict[Folder, FileEdit] = field(default_factory=dict)

    @property
    def commit_id(self) -> str | None:
        """The commit as `History` takes it."""
        return self.commit.id if self.commit else None

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    def edit_of(self, folder: Folder) -> FileEdit:
        """Return the sides of a lock that the step has changed or carried."""
        return self.edits.get(folder) or self.carried[folder]

    def folders_differing_from(self, side: int) -> list[Folder]:
        """Return the folders whose lock is not that of the parent with this index."""
        edits = self.edits | self.carried
        return [folder for folder, edit in edits.items() if edit.before[side] != edit.after]


class LockLog:
    """The changes of a workspace's locks. A version of a lock is named by its blob id."""

    def __init__(
        self,
        history: History,
        tip: str | None,
        *,
        start: str | None = None,
        is_linear: bool = False,
        with_working_tree: bool = False,
    ) -> None:
        """Read git's log. `Graph.log` explains `tip` and `is_linear`.

        `steps` leaves out `start` and its ancestors.
        """
        self.history = history
        # The end of the branch in question. None is the working tree.
        self.tip = None if with_working_tree else tip
        self._git = Graph(history.workspace.root)
        self._logged_tip = tip
        self._contents: dict[str, bytes] = {}  # of both sides of the uncommitted changes
        self._locks: dict[str, Lock | None] = {}  # None is a lock that cannot be read
        self._digests: dict[str, set[str]] = {}

        steps = []
        for commit, parents, edits in self._git.log(LOCK_SUFFIX, tip, is_linear=is_linear):
            by_folder = {folder: edits[folder.lock] for folder in folders_of_locks(edits)}
            steps.append(Step(commit, parents or (None,), by_folder))
        if with_working_tree:
            steps.append(self._read_working_tree())
        # A set of steps is an integer, with one bit for each.
        self._bits = {step.commit_id: 1 << index for index, step in enumerate(steps)}
        self._all_steps = [step for step in self._narrow_merges(steps) if step.edits]
        earlier = self._git.ancestors(start) if start else set()
        self.steps = [step for step in self._all_steps if step.commit_id not in earlier]

    @property
    def folders(self) -> set[Folder]:
        """Every folder whose lock has changed."""
        return {folder for step in self.steps for folder in step.edits}

    def leads_to(self, step: Step, commit: str | None) -> bool:
        """Return whether a step is a commit or one of its ancestors. None is the working tree."""
        return bool(self._bits[step.commit_id] & self._ancestry[commit])

    def is_on_this_branch(self, step: Step) -> bool:
        """Return whether a step leads to `tip`. Only a log of every branch has others."""
        return self._logged_tip is not None or self.leads_to(step, self.tip)

    def branch(self, merge: Step, side: int) -> list[Step]:
        """Return the steps that only one parent of a merge has, oldest first."""
        bits = self._branch_bits(merge, side)
        return [step for step in self._all_steps if self._bits[step.commit_id] & bits]

    def merges_before(self, merge: Step) -> list[Step]:
        """Return the earlier merges that changed any of a merge's locks, oldest first."""
        earlier = self._all_steps[: self._all_steps.index(merge)]
        return [one for one in earlier if one.is_merge and one.edits.keys() & merge.edits.keys()]

    def contents(self, blobs: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each of these versions once, with its content. One that git has lost is empty."""
        stored = []
        for blob in dict.fromkeys(blobs):
            if blob in self._contents:
                yield blob, self._contents[blob]
            else:
                stored.append(blob)
        for start in range(0, len(stored), _BLOBS_AT_A_TIME):
            batch = stored[start : start + _BLOBS_AT_A_TIME]
            for blob, content in zip(batch, self._git.blobs(batch), strict=True):
                yield blob, content or b""

    def digests(self, blobs: Iterable[str | None]) -> set[str]:
        """Return the digests of the objects in these locks, far sooner than parsing them would."""
        present = list(filter(None, blobs))
        for blob, content in self.contents(one for one in present if one not in self._digests):
            self._digests[blob] = set(map(bytes.decode, _OBJECT_DIGEST.findall(content)))
        return set().union(*(self._digests[blob] for blob in present))

    def load(self, edits: Iterable[FileEdit]) -> None:
        """Parse the locks on every side of these edits, with far fewer calls of git than one each."""
        blobs = (blob for edit in edits for blob in (*edit.before, edit.after))
        self._parse([blob for blob in blobs if blob])

    def lock(self, blob: str) -> Lock | None:
        """Return a version of a lock, or None if it is lost, malformed or of a later format."""
        self._parse([blob])
        return self._locks[blob]

    def is_unreadable(self, blob: str | None) -> bool:
        """Return whether there is a lock, but one that cannot be read."""
        return blob is not None and self.lock(blob) is None

    def last_readable_lock(self, step: Step, side: int, folder: Folder) -> Lock | None:
        """Return a parent's lock or, if that cannot be read, the last readable one before it."""
        blob, commit = step.edit_of(folder).before[side], step.parents[side]
        for earlier in reversed(self._all_steps):
            if not self.is_unreadable(blob):
                break
            edit = earlier.edits.get(folder)
            if edit and edit.after == blob and self.leads_to(earlier, commit):
                blob, commit = edit.before[0], earlier.parents[0]
        return self.lock(blob) if blob else None

    def _parse(self, blobs: list[str]) -> None:
        for blob, content in self.contents(blob for blob in blobs if blob not in self._locks):
            try:
                self._locks[blob] = lock_file.read(content, blob)
            except (FormatError, NewerFormatError):
                self._locks[blob] = None

    @functools.cached_property
    def _ancestry(self) -> dict[str | None, int]:
        """The set of steps that lead to each commit, and to the working tree."""
        ancestry: dict[str | None, int] = {}
        for commit, parents in self._git.parents(self._logged_tip).items():
            sets = [ancestry[parent] for parent in parents]
            sets += [self._bits[commit]] if commit in self._bits else []
            # Most commits change no lock, and so share their parent's integer.
            ancestry[commit] = functools.reduce(int.__or__, sets) if sets else 0
        ancestry[None] = ancestry.get(self._git.head(), 0) | self._bits.get(None, 0)
        return ancestry

    def _branch_bits(self, merge: Step, side: int) -> int:
        bits = self._ancestry[merge.parents[side]]
        for other in merge.parents[:side] + merge.parents[side + 1 :]:
            bits &= ~self._ancestry[other]
        return bits

    def _narrow_merges(self, steps: list[Step]) -> Iterator[Step]:
        """Yield the steps, with the locks that a merge only carries set apart from its edits."""
        editors: dict[Folder, int] = {}  # the set of steps that changed each lock
        for step in steps:
            narrowed = step
            if step.is_merge:
                branches = [self._branch_bits(step, side) for side in range(len(step.parents))]
                carried = {
                    folder: edit
                    for folder, edit in step.edits.items()
                    if edit.after in edit.before
                    and not any(
                        blob != edit.after and branch & editors.get(folder, 0)
                        for blob, branch in zip(edit.before, branches, strict=True)
                    )
                }
                edits = {key: edit for key, edit in step.edits.items() if key not in carried}
                narrowed = replace(step, edits=edits, carried=carried)
            for folder in narrowed.edits:
                editors[folder] = editors.get(folder, 0) | self._bits[step.commit_id]
            yield narrowed

    def _read_working_tree(self) -> Step:
        """Return the locks that differ from HEAD. One that a sparse checkout leaves out does not."""
        git = self.history.git
        head = git.head()
        blobs = git.file_ids(head) if head else {}
        paths = [folder.lock for folder in folders_of_locks(blobs)]
        committed = {file.path: file.content for file in git.export(head, paths)} if head else {}
        left_out = set(Checkout(self.history.workspace.root).left_out())
        edits = {}
        for folder in sorted({*folders_of_locks(blobs), *self.history.folders(None)}):
            content = self.history.read(None, folder.lock)
            if content == committed.get(folder.lock) or folder.lock in left_out:
                continue
            before, after = blobs.get(folder.lock), None
            if before:
                self._contents[before] = committed[folder.lock]
            if content is not None:
                after = folder.lock  # It has no blob yet, so its path stands in for the id.
                self._contents[after] = content
            edits[folder] = FileEdit((before,), after)
        return Step(None, (head,), edits)
