"""Find recorded objects by digest, name or descriptor id: in the working tree, then in history."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from krepro.descriptors.ids import Naming
from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.history.revisions import History
from krepro.model.filters import Filters
from krepro.model.folder import DIGESTS_SUFFIX, MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.producers import PRODUCERS

_DIGEST_LINE = re.compile(r"(?P<sha256>[0-9a-f]{64})  (?P<target>[^/]+)/(?P<file>.+)")


@dataclass(frozen=True)
class Hit:
    """An object, with the lock that records it."""

    folder: Folder
    built: BuiltObject
    lock: Lock
    commit: str | None  # where the lock is from; None is the working tree

    @property
    def has_source(self) -> bool:
        return self.lock.has_source_of(self.built)

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.built.name}"

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.built.file}"


@dataclass(frozen=True, slots=True)
class _Listed:
    """An object, as a folder's digests list it."""

    folder: Folder
    file: str
    sha256: str


_Matcher = Callable[[_Listed], bool]


class Search:
    """Looks through the wanted folders: of one commit, or else of the working tree and all history."""

    def __init__(self, history: History, commit: str | None, wanted: Filters) -> None:
        self.history = history
        self._commit = commit
        self._wanted = wanted

    @functools.cached_property
    def present(self) -> list[Hit]:
        hits = []
        for folder in filter(self._wanted.includes, self.history.folders(self._commit)):
            if lock := self._lock(self._commit, folder):
                hits += [Hit(folder, built, lock, self._commit) for built in lock.trusted.values()]
        return hits

    def by_digest(self, digest: str) -> list[Hit]:
        def matches(listed: _Listed) -> bool:
            return listed.sha256 == digest

        return self._among_present(matches) or self._every_version(matches, digest)

    def by_prefix(self, prefix: str) -> list[Hit]:
        """A short prefix may also fit an older object, which must not be passed over in silence."""
        hits = self._among_present(lambda listed: listed.sha256.startswith(prefix))
        known = {hit.built.sha256 for hit in hits}

        def is_another(listed: _Listed) -> bool:
            return listed.sha256.startswith(prefix) and listed.sha256 not in known

        return hits + self._every_version(is_another, prefix)

    def by_entries(self, entries: Collection[tuple[str, str]]) -> dict[tuple[str, str], Hit]:
        """By digest and archive key. Equal bytes can have several names; the key says which."""
        digests = {digest for digest, _ in entries}
        found = self._by_entry(self._among_present(lambda listed: listed.sha256 in digests))
        if missing := {digest for digest, _ in set(entries) - found.keys()}:
            older = self._every_version(lambda listed: listed.sha256 in missing, _only(missing))
            found = self._by_entry(older) | found
        # An archive that others packed has other keys.
        by_digest = {digest: hit for (digest, _), hit in found.items()}
        hits = {}
        for digest, key in entries:
            if digest in by_digest:
                hits[digest, key] = found.get((digest, key), by_digest[digest])
        return hits

    def by_name(self, name: str) -> list[Hit]:
        """`name`, `op/name`, `target/name` or more of its path, with or without its suffix."""

        def matches(listed: _Listed) -> bool:
            for file in (listed.file, posixpath.splitext(listed.file)[0]):
                paths = (f"/{listed.folder.path}/{file}", f"/{listed.folder.op_path}/{file}")
                if any(path.endswith(f"/{name}") for path in paths):
                    return True
            return False

        return self._among_present(matches) or self._latest_version(matches)

    def by_key(self, key: str) -> list[Hit]:
        """The key of an archive's entry."""
        return self._by_naming(lambda naming, file: naming.key(file) == key)

    def by_id(self, wanted: str) -> list[Hit]:
        """A kernel's id gives its object; a pack's or an engine's gives all of theirs."""

        def has_it(naming: Naming, file: str) -> bool:
            return wanted in naming.shared_ids or wanted in map(str.lower, naming.kernel_ids(file))

        return self._by_naming(has_it)

    def _by_naming(self, fits: Callable[[Naming, str], bool]) -> list[Hit]:
        """In history, the names are those that the op gives today, or that any producer would."""
        hits = [hit for hit in self.present if fits(naming_of(self.history, hit), hit.built.file)]

        @functools.cache
        def fits_any_producer(folder: Folder, file: str) -> bool:
            return any(fits(self.history.naming(None, folder, name), file) for name in PRODUCERS)

        return hits or self._latest_version(
            lambda listed: fits_any_producer(listed.folder, listed.file)
        )

    def _by_entry(self, hits: list[Hit]) -> dict[tuple[str, str], Hit]:
        return {
            (hit.built.sha256, naming_of(self.history, hit).key(hit.built.file)): hit
            for hit in hits
        }

    def _among_present(self, matches: _Matcher) -> list[Hit]:
        return [hit for hit in self.present if matches(_as_listed(hit))]

    def _every_version(self, matches: _Matcher, needle: str | None) -> list[Hit]:
        """Each matching object of history, from the commit that brought it. Git looks for `needle`."""
        hits: dict[_Listed, Hit] = {}
        for commit, listed in self._additions(matches, needle):
            if listed not in hits and (hit := self._hit(commit, listed)):
                hits[listed] = hit
        return list(hits.values())

    def _latest_version(self, matches: _Matcher) -> list[Hit]:
        """The last object of each matching name.

        It takes no needle: git's search sees a name come and go, but not its digest change.
        """
        versions: dict[tuple[Folder, str], list[tuple[str, _Listed]]] = {}
        for commit, listed in self._additions(matches, None):
            versions.setdefault((listed.folder, listed.file), []).append((commit, listed))
        hits = []
        for oldest_first in versions.values():
            for commit, listed in reversed(oldest_first):
                if hit := self._hit(commit, listed):
                    hits.append(hit)
                    break
        return hits

    def _additions(self, matches: _Matcher, needle: str | None) -> Iterator[tuple[str, _Listed]]:
        if self._commit is not None:
            return
        for commit, listed in _additions(self.history, needle):
            if matches(listed) and self._wanted.includes(listed.folder):
                yield commit, listed

    def _hit(self, commit: str, listed: _Listed) -> Hit | None:
        lock = self._lock(commit, listed.folder)
        if lock is None:
            return None
        for built in lock.trusted.values():
            if built.sha256 == listed.sha256 and built.file == listed.file:
                return Hit(listed.folder, built, lock, commit)
        return None

    def _lock(self, commit: str | None, folder: Folder) -> Lock | None:
        try:
            lock = self.history.lock(commit, folder)
        except FormatError:  # in mid-merge, another commit still has the answer
            return None
        return lock if lock and self._wanted.includes_producer(lock.recipe.producer) else None


def naming_of(history: History, hit: Hit) -> Naming:
    return history.naming(hit.commit, hit.folder, hit.lock.recipe.producer)


def introductions(history: History, digests: Collection[str]) -> dict[tuple[Folder, str], str]:
    """The first commit in which each folder held each of these digests."""
    first: dict[tuple[Folder, str], str] = {}
    for commit, listed in _additions(history, _only(digests)):
        if listed.sha256 in digests:
            first.setdefault((listed.folder, listed.sha256), commit)
    return first


def _additions(history: History, needle: str | None) -> Iterator[tuple[str, _Listed]]:
    """Each commit that added an object to a folder's digests, oldest first. It needs no data."""
    folder_of = functools.cache(Folder.beside)
    for line in history.git.changed_lines(DIGESTS_SUFFIX, needle):
        found = _DIGEST_LINE.fullmatch(line.text) if line.was_added else None
        if found and found["target"] in TARGETS and found["file"] != MANIFEST:
            folder = folder_of(line.path, DIGESTS_SUFFIX)
            yield line.commit, _Listed(folder, found["file"], found["sha256"])


def _as_listed(hit: Hit) -> _Listed:
    return _Listed(hit.folder, hit.built.file, hit.built.sha256)


def _only(digests: Collection[str]) -> str | None:
    """Git can search for one text alone."""
    return min(digests) if len(digests) == 1 else None
