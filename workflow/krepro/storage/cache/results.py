"""Look results up in this machine's cache and then in the shared one, and store them in both."""

import contextlib
import enum
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from krepro.common.cache import Cache, entry_path
from krepro.errors import FormatError, KreproError
from krepro.storage.cache import bundles, counters, entries
from krepro.storage.cache.counters import Event
from krepro.storage.cache.entries import Version
from krepro.storage.cache.protocol import Action, Trouble, damaged
from krepro.storage.cache.settings import SharedSettings
from krepro.storage.cache.shared import SharedCache

_Label = TypeVar("_Label")
_Result = TypeVar("_Result")
_LOOK_AHEAD = 64  # how many look-ups may be under way; each one's answer is in memory


class Kind(enum.StrEnum):
    """A kind of result. The values name folders of the cache, and keys of the JSON output."""

    OBJECTS = "objects"
    NUMERICS = "numerics"
    LINT = "lint"


class WrongEntryError(Exception):
    """An error for a shared entry that is well formed, but cannot be right. See `Trouble.text`."""


@dataclass(frozen=True)
class Query(Generic[_Result]):
    """A key to look up, with the functions that decode one version of its entry.

    Each function returns None for a version that does not apply, such as one of other inputs. It
    may raise anything for a malformed version. `read_shared` gets bytes from another machine, so it
    must check all that later code relies on.
    """

    kind: Kind
    key: str
    read: Callable[[bytes], _Result | None]
    read_shared: Callable[[bytes], _Result | None]


class _Bundle(NamedTuple):
    """A bundle to look up."""

    key: str
    members: list[Query[Any]]
    missing: list[Query[Any]]  # the members that the local cache lacks


class ResultCache:
    """The local cache and the shared one as a whole. Any number of threads may use it."""

    def __init__(self, folder: Path, shared: SharedSettings | None) -> None:
        self._folder = folder
        self._local = Cache(folder)
        self._shared = SharedCache(shared) if shared else None
        self._counts: counters.Counts = Counter()
        self._counted: set[str] = set()  # A command counts each key once, however often it asks.
        self._shared_misses: set[str] = set()
        self._bundles_to_write: dict[str, _Bundle] = {}
        self._counting = threading.Lock()

    @property
    def has_shared(self) -> bool:
        """Whether a shared cache is set."""
        return self._shared is not None

    @property
    def shares(self) -> bool:
        """Whether a shared cache is set, and writing to it is on."""
        return self._shared is not None and self._shared.settings.is_writable

    def find_local(self, query: Query[_Result]) -> _Result | None:
        """Return a result from this machine's cache, or None. A miss is not counted."""
        result = self._read_local(query)
        if result is not None:
            self._count(query, Event.LOCAL_HIT)
        return result

    def find_all(
        self, items: Iterable[tuple[_Label, Query[_Result] | None]], *, is_counted: bool = True
    ) -> Iterator[tuple[_Label, _Result | None]]:
        """Yield each label with its query's result or None, in order. A query of None is a miss.

        What the local cache lacks is looked up in the shared cache, in parallel, and each hit there
        is copied to the local cache.
        """
        waiting: deque[tuple[_Label, Query[_Result] | None, _Result | None, int | None]] = deque()

        def finish_first() -> tuple[_Label, _Result | None]:
            label, query, result, number = waiting.popleft()
            if query is not None:
                events = [Event.LOCAL_MISS if result is None else Event.LOCAL_HIT]
                if number is not None:
                    result = self._take_shared(query, self._shared_versions(number), query.key)
                    if result is None:
                        self._shared_misses.add(query.key)
                    events.append(Event.SHARED_MISS if result is None else Event.SHARED_HIT)
                if is_counted:
                    self._count(query, *events)
            return label, result

        for label, query in items:
            result = self._read_local(query) if query else None
            number = None
            if self._shared and query and result is None and query.key not in self._shared_misses:
                number = self._shared.ask(Action.READ, query.kind, query.key)
            waiting.append((label, query, result, number))
            while waiting and (len(waiting) > _LOOK_AHEAD or waiting[0][-1] is None):
                yield finish_first()
        while waiting:
            yield finish_first()

    def fetch_bundles(self, kind: Kind, groups: Iterable[Iterable[Query[Any]]]) -> None:
        """Copy shared results to the local cache in few requests, ahead of `find_all`.

        A group is the queries that machines usually make together, such as those of one folder. A
        writer adds the bundles that were missing as it closes the cache.
        """

        def needed_bundles() -> Iterator[tuple[_Bundle, str]]:
            for group in groups:
                by_key = {query.key: query for query in group}
                for key, member_keys in bundles.split(by_key).items():
                    members = [by_key[member] for member in member_keys]
                    if missing := [one for one in members if self._read_local(one) is None]:
                        yield _Bundle(key, members, missing), key

        for bundle, versions in self.list_shared(kind, needed_bundles()):
            self._take_bundle(bundle, versions)

    def store(self, kind: Kind, key: str, version: Version, *, is_shareable: bool) -> None:
        """Store a result locally. If it is shareable and writing is on, share it in the background."""
        self._local.put(kind, key, entries.pack(version, self._local_versions(kind, key)))
        if self._shared and is_shareable:
            self._shared.add(kind, key, version)

    def list_shared(
        self, kind: Kind, items: Iterable[tuple[_Label, str]]
    ) -> Iterator[tuple[_Label, tuple[Version, ...]]]:
        """Yield each label with the versions that the shared cache has of its key, and keep none."""
        if self._shared is None:
            return
        waiting: deque[tuple[_Label, int]] = deque()
        for label, key in items:
            waiting.append((label, self._shared.ask(Action.READ, kind, key)))
            if len(waiting) > _LOOK_AHEAD:
                label, number = waiting.popleft()
                yield label, self._shared_versions(number)
        for label, number in waiting:
            yield label, self._shared_versions(number)

    def remove(self, key: str) -> bool:
        """Remove a key's entry locally, and from a writable shared cache. Return whether from both."""
        for kind in Kind:
            (self._folder / entry_path(kind, key)).unlink(missing_ok=True)
        if not (self._shared and self.shares):
            return False
        for number in [self._shared.ask(Action.REMOVE, kind, key) for kind in Kind]:
            answer = self._shared.answer(number)
            if answer is None or answer.trouble:
                raise KreproError(
                    f"{key}: is still in the shared cache; do what the warning says, and run this again"
                )
        return True

    def close(self, *, finishes_writes: bool) -> str | None:
        """Save the counts, and return the warning about the shared cache, if there is one."""
        warning = None
        if self._shared:
            if finishes_writes:
                for bundle in self._bundles_to_write.values():
                    self._write_bundle(bundle)
            warning = self._shared.close(finishes_writes=finishes_writes)
            self._counts += self._shared.counts
        if self._counts:
            counters.add(self._folder, self._counts)
        return warning

    def _local_versions(self, kind: Kind, key: str) -> list[Version]:
        value = self._local.get(kind, key)
        try:
            return entries.unpack(value) if value else []
        except FormatError:
            return []

    def _read_local(self, query: Query[_Result]) -> _Result | None:
        found = self._find_local_version(query)
        return found[1] if found else None

    def _find_local_version(self, query: Query[_Result]) -> tuple[Version, _Result] | None:
        for version in self._local_versions(query.kind, query.key):
            with contextlib.suppress(Exception):  # See `Query`.
                if (result := query.read(version.content)) is not None:
                    return version, result
        return None

    def _shared_versions(self, number: int) -> tuple[Version, ...]:
        assert self._shared
        answer = self._shared.answer(number)
        return answer.versions if answer else ()

    def _take_shared(
        self, query: Query[_Result], versions: Iterable[Version], entry_key: str
    ) -> _Result | None:
        """Return the first version's result that applies, after copying it to the local cache."""
        assert self._shared
        for version in versions:
            try:
                result = query.read_shared(version.content)
            except WrongEntryError as error:
                self._shared.report(Trouble(str(error)))
            except Exception:  # See `Query`.
                self._shared.report(damaged(entry_key))
            else:
                if result is not None:
                    self.store(query.kind, query.key, version, is_shareable=False)
                    return result
        return None

    def _take_bundle(self, bundle: _Bundle, versions: Iterable[Version]) -> None:
        """Copy a bundle's missing results to the local cache, and note if it lacks one."""
        assert self._shared
        try:
            copies = [bundles.unpack(version) for version in versions]
        except FormatError:
            self._shared.report(damaged(bundle.key))
            copies = []
        for query in bundle.missing:
            candidates = (copy[query.key] for copy in copies if query.key in copy)
            if self._take_shared(query, candidates, bundle.key) is not None:
                self._count(query, Event.LOCAL_MISS, Event.SHARED_HIT)
            elif self.shares:
                self._bundles_to_write[bundle.key] = bundle

    def _write_bundle(self, bundle: _Bundle) -> None:
        """Share those of a bundle's results that the local cache has now, and a reader would take."""
        assert self._shared
        members = {}
        for query in bundle.members:
            if found := self._find_local_version(query):
                version, _ = found
                with contextlib.suppress(Exception):  # See `Query`.
                    if query.read_shared(version.content) is not None:
                        members[query.key] = version
        if members:
            self._shared.add(bundle.members[0].kind, bundle.key, bundles.pack(members))

    def _count(self, query: Query[_Result], *events: Event) -> None:
        with self._counting:
            if query.key not in self._counted:
                self._counted.add(query.key)
                self._counts.update((query.kind, event) for event in events)
