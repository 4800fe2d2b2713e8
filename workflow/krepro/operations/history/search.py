"""Find recorded objects by digest, name or descriptor id: in the working tree, then in history."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import DIGESTS_SUFFIX, MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.operations.history.revisions import History
from krepro.operations.shards.describe import kernel_id, shared_ids, toc_key
from krepro.producers import PRODUCERS

_DIGEST_LINE = re.compile(r"([0-9a-f]{64})  ([^/]+)/(.+)")


@dataclass(frozen=True)
class Hit:
    folder: Folder
    built: BuiltObject
    record: Lock
    commit: str | None  # where `record` is from; None is the working tree

    @property
    def has_source(self) -> bool:
        return self.record.recipe.producer != "prebuilt"

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.built.name}"


class Sighting(NamedTuple):
    """A commit that added an object to a folder's digests."""

    commit: str
    folder: Folder
    file: str
    sha256: str


Matcher = Callable[[Folder, str, str], bool]  # given a folder, a file in it and its SHA-256


class Search:
    def __init__(
        self, history: History, commit: str | None, wanted: Callable[[Folder], bool]
    ) -> None:
        """With a commit, only that one is searched."""
        self.history, self._commit, self._wanted = history, commit, wanted

    @functools.cached_property
    def present(self) -> list[Hit]:
        hits = []
        for folder in filter(self._wanted, self.history.folders(self._commit)):
            with contextlib.suppress(FormatError):  # in mid-merge, history still has the answer
                if record := self.history.record(self._commit, folder):
                    hits += [
                        Hit(folder, each, record, self._commit) for each in record.trusted.values()
                    ]
        return hits

    def by_digest(self, digest: str) -> list[Hit]:
        def matches(folder: Folder, file: str, sha256: str) -> bool:
            return sha256 == digest

        return self._among_present(matches) or self._in_history(digest, matches)

    def by_entries(self, entries: Collection[tuple[str, str]]) -> dict[tuple[str, str], Hit]:
        """By digest and archive key. Equal bytes can have several names; the key says which."""
        digests = {digest for digest, _ in entries}

        def keyed(hits: list[Hit]) -> dict[tuple[str, str], Hit]:
            return {
                (
                    hit.built.sha256,
                    toc_key(hit.record.recipe.producer, hit.folder, hit.built.file),
                ): hit
                for hit in hits
            }

        found = keyed(self._among_present(lambda folder, file, sha256: sha256 in digests))
        if missing := {digest for digest, _ in set(entries) - found.keys()}:
            needle = min(missing) if len(missing) == 1 else None
            found = keyed(self._in_history(needle, lambda *each: each[2] in missing)) | found
        # An archive that others packed has other keys.
        by_digest = {digest: hit for (digest, _), hit in found.items()}
        return {
            each: found.get(each, by_digest[each[0]]) for each in entries if each[0] in by_digest
        }

    def by_prefix(self, prefix: str) -> list[Hit]:
        def matches(folder: Folder, file: str, sha256: str) -> bool:
            return sha256.startswith(prefix)

        # A short prefix may also fit an older object, which must not be passed over in silence.
        hits = self._among_present(matches)
        known = {hit.built.sha256 for hit in hits}
        return hits + self._in_history(
            prefix, lambda *each: matches(*each) and each[2] not in known
        )

    def by_name(self, name: str) -> list[Hit]:
        """`name`, `op/name`, `target/name` or more of its path, with or without `.hsaco`."""

        def matches(folder: Folder, file: str, sha256: str) -> bool:
            places = (f"/{folder.path}/{file}", f"/{folder.op_path}/{file}")
            return any(place.endswith((f"/{name}", f"/{name}.hsaco")) for place in places)

        needle = "/" + name.rpartition("/")[2]
        return self._among_present(matches) or self._in_history(needle, matches, latest_only=True)

    def by_id(self, wanted: str) -> list[Hit]:
        """A kernel's id gives its object; a pack's or an engine's gives all of theirs."""
        shared = functools.cache(shared_ids)

        @functools.cache
        def has_id(folder: Folder, file: str, producer: str) -> bool:
            return wanted == kernel_id(producer, folder, file) or wanted in shared(producer, folder)

        hits = [h for h in self.present if has_id(h.folder, h.built.file, h.record.recipe.producer)]
        return hits or self._in_history(
            None,
            lambda folder, file, _: any(has_id(folder, file, producer) for producer in PRODUCERS),
            latest_only=True,
        )

    def _among_present(self, matches: Matcher) -> list[Hit]:
        return [
            hit for hit in self.present if matches(hit.folder, hit.built.file, hit.built.sha256)
        ]

    def _in_history(
        self, needle: str | None, matches: Matcher, *, latest_only: bool = False
    ) -> list[Hit]:
        if self._commit is not None:
            return []
        found: dict[tuple[object, ...], list[Sighting]] = {}
        # Git's search sees a name come and go, but not its digest change in between.
        for each in sightings(self.history, None if latest_only else needle):
            if (
                self._wanted(each.folder)
                and (needle or "") in f"{each.sha256} /{each.file}"
                and matches(*each[1:])
            ):
                found.setdefault(each[1:3] if latest_only else each[1:], []).append(each)
        hits = (
            self._first_recorded(each[::-1] if latest_only else each) for each in found.values()
        )
        return [hit for hit in hits if hit]

    def _first_recorded(self, candidates: list[Sighting]) -> Hit | None:
        for commit, folder, file, sha256 in candidates:
            with contextlib.suppress(FormatError):
                record = self.history.record(commit, folder)
                for built in record.trusted.values() if record else ():
                    if record and (built.file, built.sha256) == (file, sha256):
                        return Hit(folder, built, record, commit)
        return None


def sightings(history: History, needle: str | None) -> Iterator[Sighting]:
    """Oldest first. It reads the digests that git holds, so it needs no data."""
    folder_of = functools.cache(Folder.beside)
    for line in history.git.changed_lines(DIGESTS_SUFFIX, needle):
        found = _DIGEST_LINE.fullmatch(line.text) if line.was_added else None
        if found and found[2] in TARGETS and found[3] != MANIFEST:
            yield Sighting(line.commit, folder_of(line.path, DIGESTS_SUFFIX), found[3], found[1])


def introductions(history: History, digests: Collection[str]) -> dict[tuple[Folder, str], str]:
    """The first commit in which each folder held each of these digests."""
    first: dict[tuple[Folder, str], str] = {}
    for each in sightings(history, min(digests) if len(digests) == 1 else None):
        if each.sha256 in digests:
            first.setdefault((each.folder, each.sha256), each.commit)
    return first
