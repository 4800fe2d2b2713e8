"""List the commits that changed a workspace's locks, and read those locks in bulk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from krepro.errors import FormatError, KreproError, NewerFormatError
from krepro.model import lock_file
from krepro.model.folder import LOCK_SUFFIX, Folder, folders_of_locks
from krepro.model.lock import Lock
from krepro.provenance.revisions import History
from krepro.storage.checkout import Checkout
from krepro.storage.git import Commit
from krepro.storage.graph import FileEdit, Graph

_BLOBS_AT_A_TIME = 100  # This bounds the memory that git's output takes.


@dataclass(frozen=True, eq=False)
class Step:
    """A commit, or the working tree, with the locks that it changed."""

    commit: Commit | None  # None is the working tree
    first_parent: str | None
    edits: dict[Folder, FileEdit]

    @property
    def commit_id(self) -> str | None:
        """The commit as `History` takes it."""
        return self.commit.id if self.commit else None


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
        """Read git's log. `Graph.log` explains `tip`, `start` and `is_linear`."""
        self.history = history
        self._git = Graph(history.workspace.root)
        self._contents: dict[str, bytes] = {}  # of both sides of the uncommitted changes
        self._locks: dict[str, Lock | None] = {}  # None is a lock that cannot be read
        self._predecessors: dict[str, str | None] = {}

        self.steps: list[Step] = []  # parents first
        for commit, parent, edits in self._git.log(
            LOCK_SUFFIX, tip, start=start, is_linear=is_linear
        ):
            by_folder = {folder: edits[folder.lock] for folder in folders_of_locks(edits)}
            self._add(Step(commit, parent, by_folder))
        if with_working_tree:
            self._add(self._read_working_tree())

    @property
    def folders(self) -> set[Folder]:
        """Every folder whose lock has changed."""
        return {folder for step in self.steps for folder in step.edits}

    def contents(self, blobs: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each of these versions once, with its content."""
        stored = []
        for blob in dict.fromkeys(blobs):
            if blob in self._contents:
                yield blob, self._contents[blob]
            else:
                stored.append(blob)
        for start in range(0, len(stored), _BLOBS_AT_A_TIME):
            batch = stored[start : start + _BLOBS_AT_A_TIME]
            for blob, content in zip(batch, self._git.blobs(batch), strict=True):
                if content is None:
                    raise KreproError(f"git has lost the lock in blob {blob[:12]}; run `git fsck`")
                yield blob, content

    def load(self, edits: Iterable[FileEdit]) -> None:
        """Parse the locks on every side of these edits, with far fewer calls of git than one each."""
        blobs = (blob for edit in edits for blob in (*edit.before, edit.after))
        self._parse([blob for blob in blobs if blob])

    def lock(self, blob: str) -> Lock | None:
        """Return a version of a lock, or None if it is malformed or of a later format."""
        self._parse([blob])
        return self._locks[blob]

    def is_unreadable(self, step: Step, folder: Folder) -> bool:
        """Return whether a commit left a folder with a lock that cannot be read."""
        blob = step.edits[folder].after
        return blob is not None and self.lock(blob) is None

    def last_readable_lock(self, blob: str | None) -> Lock | None:
        """Return a version of a lock or, if that cannot be read, the last readable one before it."""
        seen = set()
        while blob and blob not in seen:
            if lock := self.lock(blob):
                return lock
            seen.add(blob)
            blob = self._predecessors.get(blob)
        return None

    def _parse(self, blobs: list[str]) -> None:
        for blob, content in self.contents(blob for blob in blobs if blob not in self._locks):
            try:
                self._locks[blob] = lock_file.read(content, blob)
            except (FormatError, NewerFormatError):
                self._locks[blob] = None

    def _add(self, step: Step) -> None:
        if step.edits:
            self.steps.append(step)
        for before, after in step.edits.values():
            if after:
                self._predecessors.setdefault(after, before[0])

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
        return Step(None, head, edits)
