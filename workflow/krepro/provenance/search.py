"""Find recorded objects by digest, name, archive key or descriptor id.

A search looks in the working tree's locks first, and then in the history of the `.sha256` files.
It never needs the objects themselves.
"""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from krepro.descriptors.ids import Naming
from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.model.filters import Filters
from krepro.model.folder import DIGESTS_SUFFIX, MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.producers import PRODUCERS
from krepro.provenance.revisions import History

_DIGEST_LINE = re.compile(r"(?P<sha256>[0-9a-f]{64})  (?P<target>[^/]+)/(?P<file>.+)")


@dataclass(frozen=True)
class Hit:
    """A recorded object, with the lock that records it."""

    folder: Folder
    built: BuiltObject
    lock: Lock
    commit: str | None  # the commit that the lock was read from; None is the working tree

    @property
    def has_source(self) -> bool:
        """Return whether the object was compiled from a source, and not imported or kept."""
        return self.lock.has_source_of(self.built)

    @property
    def label(self) -> str:
        """Return the folder's path and the object's name, as messages and commands name it."""
        return f"{self.folder.path}/{self.built.name}"

    @property
    def path(self) -> str:
        """Return the path of the object's file, relative to the workspace."""
        return f"{self.folder.path}/{self.built.file}"


@dataclass(frozen=True, slots=True)
class _DigestLine:
    """One object's line in a folder's `.sha256` file."""

    folder: Folder
    file: str
    sha256: str


_Matcher = Callable[[_DigestLine], bool]


class Search:
    """A search of the folders that the filters select.

    Given a commit, it covers that commit alone. Otherwise it covers the working tree and the
    history of every branch.
    """

    def __init__(self, history: History, commit: str | None, filters: Filters) -> None:
        self.history = history
        self._commit = commit
        self._filters = filters

    @functools.cached_property
    def present(self) -> list[Hit]:
        """Return every selected object of the given commit, or else of the working tree."""
        hits = []
        for folder in filter(self._filters.includes, self.history.folders(self._commit)):
            if lock := self._selected_lock(self._commit, folder):
                hits += [Hit(folder, built, lock, self._commit) for built in lock.trusted.values()]
        return hits

    def by_digest(self, digest: str) -> list[Hit]:
        """Return the objects with this SHA-256: the present ones, or else the past ones."""

        def matches(line: _DigestLine) -> bool:
            return line.sha256 == digest

        return self._find_present(matches) or self._find_past(matches, digest)

    def by_digests(self, digests: Collection[str]) -> dict[str, list[Hit]]:
        """Return the result of `by_digest` for each recorded digest, with one pass over history."""
        hits = self._find_present(lambda line: line.sha256 in digests)
        if missing := set(digests) - {hit.built.sha256 for hit in hits}:
            hits += self._find_past(lambda line: line.sha256 in missing, _git_search_text(missing))
        grouped: dict[str, list[Hit]] = {}
        for hit in hits:
            grouped.setdefault(hit.built.sha256, []).append(hit)
        return grouped

    def by_prefix(self, prefix: str) -> list[Hit]:
        """Return the present and past objects whose SHA-256 starts with `prefix`.

        History is searched even if a present object matches, so that the caller can tell when a
        short prefix is ambiguous.
        """
        hits = self._find_present(lambda line: line.sha256.startswith(prefix))
        present_digests = {hit.built.sha256 for hit in hits}

        def is_another_match(line: _DigestLine) -> bool:
            return line.sha256.startswith(prefix) and line.sha256 not in present_digests

        return hits + self._find_past(is_another_match, prefix)

    def by_entries(self, entries: Collection[tuple[str, str]]) -> dict[tuple[str, str], Hit]:
        """Return the recorded object for each archive entry, which is given as (digest, key).

        Several objects can have the same bytes, and the key tells them apart. An entry that no
        lock records is left out.
        """
        digests = {digest for digest, _ in entries}
        recorded = self._index_by_entry(self._find_present(lambda line: line.sha256 in digests))
        missing = {digest for digest, _ in set(entries) - recorded.keys()}
        if missing:
            past = self._find_past(lambda line: line.sha256 in missing, _git_search_text(missing))
            recorded = self._index_by_entry(past) | recorded

        # Another packer's archive has other keys, so the digest alone is the fallback.
        by_digest = {digest: hit for (digest, _), hit in recorded.items()}
        hits = {}
        for digest, key in entries:
            if digest in by_digest:
                hits[digest, key] = recorded.get((digest, key), by_digest[digest])
        return hits

    def by_name(self, name: str) -> list[Hit]:
        """Return the objects with this name: the present ones, or else the latest past ones.

        `name` may be `NAME`, `OP/NAME`, `TARGET/NAME` or more of the path, with or without the
        file's suffix.
        """

        def matches(line: _DigestLine) -> bool:
            for file in (line.file, posixpath.splitext(line.file)[0]):
                paths = (f"/{line.folder.path}/{file}", f"/{line.folder.op_path}/{file}")
                if any(path.endswith(f"/{name}") for path in paths):
                    return True
            return False

        return self._find_present(matches) or self._find_latest_past(matches)

    def by_key(self, key: str) -> list[Hit]:
        """Return the objects that an archive stores under this key."""
        return self._find_by_naming(lambda naming, file: naming.key(file) == key)

    def by_id(self, descriptor_id: str) -> list[Hit]:
        """Return the object that a kernel's descriptor id names.

        The id of a pack or of an engine gives all of its objects.
        """

        def has_id(naming: Naming, file: str) -> bool:
            if descriptor_id in naming.shared_ids:
                return True
            return descriptor_id in map(str.lower, naming.kernel_ids(file))

        return self._find_by_naming(has_id)

    def every_version(self, commits: Collection[str] | None) -> list[Hit]:
        """Return each object that these commits or, with None, any branch's commits have added.

        A lock that cannot be read raises FormatError, so that no object is skipped in silence.
        """
        hits: dict[_DigestLine, Hit] = {}
        for commit, line in self._matching_additions(lambda _: True, None):
            if line in hits or (commits is not None and commit not in commits):
                continue
            if lock := self.history.lock(commit, line.folder):
                for built in lock.objects.values():
                    hit = Hit(line.folder, built, lock, commit)
                    hits.setdefault(_digest_line_of(hit), hit)
        return list(hits.values())

    def _find_by_naming(self, matches: Callable[[Naming, str], bool]) -> list[Hit]:
        """Return the objects whose keys or ids match: the present ones, or else past ones.

        A past object is given the keys and ids that its op would give it today. Its line of
        digests does not name its producer, so every producer is tried.
        """
        hits = [
            hit for hit in self.present if matches(naming_of(self.history, hit), hit.built.file)
        ]
        if hits:
            return hits

        @functools.cache
        def matches_any_producer(folder: Folder, file: str) -> bool:
            return any(matches(self.history.naming(None, folder, name), file) for name in PRODUCERS)

        return self._find_latest_past(lambda line: matches_any_producer(line.folder, line.file))

    def _index_by_entry(self, hits: list[Hit]) -> dict[tuple[str, str], Hit]:
        """Return the hits by (digest, archive key)."""
        index = {}
        for hit in hits:
            key = naming_of(self.history, hit).key(hit.built.file)
            index[hit.built.sha256, key] = hit
        return index

    def _find_present(self, matches: _Matcher) -> list[Hit]:
        return [hit for hit in self.present if matches(_digest_line_of(hit))]

    def _find_past(self, matches: _Matcher, search_text: str | None) -> list[Hit]:
        """Return every matching object in history, as the commit that introduced it records it.

        With `search_text`, git reads only the commits that add or remove that text, which is faster.
        """
        hits: dict[_DigestLine, Hit] = {}
        for commit, line in self._matching_additions(matches, search_text):
            if line in hits:
                continue
            if hit := self._hit_for(commit, line):
                hits[line] = hit
        return list(hits.values())

    def _find_latest_past(self, matches: _Matcher) -> list[Hit]:
        """Return the latest version in history of each matching file.

        Git is given no search text here. Its search finds the commits that add or remove a name,
        but not the commits that change the digest beside that name.
        """
        versions: dict[tuple[Folder, str], list[tuple[str, _DigestLine]]] = {}
        for commit, line in self._matching_additions(matches, None):
            versions.setdefault((line.folder, line.file), []).append((commit, line))
        hits = []
        for oldest_first in versions.values():
            for commit, line in reversed(oldest_first):
                if hit := self._hit_for(commit, line):
                    hits.append(hit)
                    break
        return hits

    def _matching_additions(
        self, matches: _Matcher, search_text: str | None
    ) -> Iterator[tuple[str, _DigestLine]]:
        """Yield the added lines that match, or nothing if the search covers only one commit."""
        if self._commit is not None:
            return
        for commit, line in _added_digest_lines(self.history, search_text):
            if matches(line) and self._filters.includes(line.folder):
                yield commit, line

    def _hit_for(self, commit: str, line: _DigestLine) -> Hit | None:
        """Return the object that a line lists, or None if the commit's lock does not confirm it."""
        lock = self._selected_lock(commit, line.folder)
        if lock is None:
            return None
        built = lock.trusted_by_file.get(line.file)
        if built and built.sha256 == line.sha256:
            return Hit(line.folder, built, lock, commit)
        return None

    def _selected_lock(self, commit: str | None, folder: Folder) -> Lock | None:
        """Return a folder's lock, or None if it is absent, malformed or filtered out."""
        try:
            lock = self.history.lock(commit, folder)
        except FormatError:
            # During a merge the lock may have conflicts, but another commit still has the answer.
            return None
        if lock and self._filters.includes_producer(lock.recipe.producer):
            return lock
        return None


def naming_of(history: History, hit: Hit) -> Naming:
    """Return the rules that give an object its archive key and its descriptor ids."""
    return history.naming(hit.commit, hit.folder, hit.lock.recipe.producer)


def introducing_commits(
    history: History, digests: Collection[str]
) -> dict[tuple[Folder, str], str]:
    """Return the first commit in which a folder had each digest, by (folder, digest)."""
    commits: dict[tuple[Folder, str], str] = {}
    for commit, line in _added_digest_lines(history, _git_search_text(digests)):
        if line.sha256 in digests:
            commits.setdefault((line.folder, line.sha256), commit)
    return commits


def _added_digest_lines(
    history: History, search_text: str | None
) -> Iterator[tuple[str, _DigestLine]]:
    """Yield each object's line that a commit added to a `.sha256` file, oldest first."""
    folder_of = functools.cache(Folder.beside)
    for line in history.git.changed_lines(DIGESTS_SUFFIX, search_text):
        if not line.was_added:
            continue
        match = _DIGEST_LINE.fullmatch(line.text)
        if match and match["target"] in TARGETS and match["file"] != MANIFEST:
            folder = folder_of(line.path, DIGESTS_SUFFIX)
            yield line.commit, _DigestLine(folder, match["file"], match["sha256"])


def _digest_line_of(hit: Hit) -> _DigestLine:
    return _DigestLine(hit.folder, hit.built.file, hit.built.sha256)


def _git_search_text(digests: Collection[str]) -> str | None:
    """Return the digest for git to search for, or None unless there is exactly one."""
    return min(digests) if len(digests) == 1 else None
