"""Look results up in this machine's cache and then in the shared one, and store them in both."""

import enum
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from krepro.common.cache import Cache, entry_path
from krepro.errors import FormatError, KreproError
from krepro.storage.cache import counters, entries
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


class ResultCache:
    """The local cache and the shared one as a whole. Any number of threads may use it."""

    def __init__(self, folder: Path, shared: SharedSettings | None) -> None:
        self._folder = folder
        self._local = Cache(folder)
        self._shared = SharedCache(shared) if shared else None
        self._counts: counters.Counts = Counter()
        self._counted: set[str] = set()  # A command counts each key once, however often it asks.
        self._shared_misses: set[str] = set()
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
                    result = self._read_shared(query, number)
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

    def store(self, kind: Kind, key: str, version: Version, *, is_shareable: bool) -> None:
        """Store a result locally. If it is shareable and writing is on, share it in the background."""
        self._local.put(kind, key, entries.pack(version, self._local_versions(kind, key)))
        if self._shared and is_shareable and len(version.content) <= entries.MAX_CONTENT_BYTES:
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
        for version in self._local_versions(query.kind, query.key):
            try:
                result = query.read(version.content)
            except Exception:  # See `Query`.
                continue
            if result is not None:
                return result
        return None

    def _shared_versions(self, number: int) -> tuple[Version, ...]:
        assert self._shared
        answer = self._shared.answer(number)
        return answer.versions if answer else ()

    def _read_shared(self, query: Query[_Result], number: int) -> _Result | None:
        """Return the result in the answer to a look-up, after copying it to the local cache."""
        assert self._shared
        for version in self._shared_versions(number):
            try:
                result = query.read_shared(version.content)
            except WrongEntryError as error:
                self._shared.report(Trouble(str(error)))
            except Exception:  # See `Query`.
                self._shared.report(damaged(query.key))
            else:
                if result is not None:
                    self.store(query.kind, query.key, version, is_shareable=False)
                    return result
        self._shared_misses.add(query.key)
        return None

    def _count(self, query: Query[_Result], *events: Event) -> None:
        with self._counting:
            if query.key not in self._counted:
                self._counted.add(query.key)
                self._counts.update((query.kind, event) for event in events)
