"""Keep `gc` from deleting what a `publish` on another machine relies on.

Each side writes its own note on the remote first, and only then looks for the other's. So at least
one of the two sees the other: `gc` spares what a publication names, and `publish` waits for a lease.
"""

import contextlib
import json
import logging
import os
import time
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass

from krepro.common.digests import digest_of
from krepro.errors import FormatError, KreproError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.storage.remote import Remote, WithheldError

VERSION = 1
LEASE_SECONDS = 600  # a `gc` that has not renewed its lease for so long has died
PUBLICATION_DAYS = 30  # in which its commit has to reach the clone that runs `gc`
_LEASE = "gc.json"
_PUBLICATION = "published-"
_SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Publication:
    """What one `publish` has put on a remote, or has found there."""

    time: float
    base: str | None  # the commit that was checked out
    folders: dict[str, list[str]]  # by a listing's MD5: those of its files, if it was new


def announce(remote: Remote, base: str | None, folders: dict[str, list[str]]) -> None:
    publication = Publication(time.time(), base, folders)
    name = f"{_PUBLICATION}{digest_of([base, folders])[:32]}.json"
    remote.write_note(name, json_text.compact({"version": VERSION, **asdict(publication)}))


def publications(remote: Remote) -> dict[str, Publication]:
    """Return every publication that the remote has a note of, by the note's name."""
    found = {}
    for name in remote.note_names():
        content = remote.read_note(name) if name.startswith(_PUBLICATION) else None
        if content is not None:
            found[name] = _publication_in(content, name)
    return found


def has_expired(publication: Publication) -> bool:
    return time.time() - publication.time > PUBLICATION_DAYS * 86_400


def wait_for_gc(remote: Remote) -> bool:
    """Return once no `gc` is deleting, and say whether one was."""
    has_waited = False
    while _holder_of_the_lease(remote):
        if not has_waited:
            logging.getLogger("krepro").warning(
                "waiting for `krepro gc`, which is deleting from the remote; "
                "if it has died, that takes up to %d minutes",
                LEASE_SECONDS // 60,
            )
        has_waited = True
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return has_waited


class Lease:
    """The right to delete from a remote. A later `gc` takes it over, and the earlier one stops."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._token = os.urandom(16).hex()

    @contextlib.contextmanager
    def held(self) -> Iterator["Lease"]:
        self._write()
        try:
            yield self
        finally:
            if _holder_of_the_lease(self._remote) in (self._token, None):
                self._remote.remove_note(_LEASE)

    def remove(self, md5s: Collection[str], *, at_a_time: int = 500) -> None:
        """Delete blobs, and renew the lease before each lot."""
        waiting = list(md5s)
        for start in range(0, len(waiting), at_a_time):
            if _holder_of_the_lease(self._remote) != self._token:
                raise KreproError(
                    "another `krepro gc` has started on the remote, or this one was stalled; run it again"
                )
            self._write()
            self._remote.remove(waiting[start : start + at_a_time])

    def _write(self) -> None:
        note = {"version": VERSION, "token": self._token, "time": time.time()}
        self._remote.write_note(_LEASE, json.dumps(note).encode())


def _holder_of_the_lease(remote: Remote) -> str | None:
    with contextlib.suppress(WithheldError, FormatError):  # some servers withhold what is missing
        note = json_text.read_object(remote.read_note(_LEASE) or b"")
        if abs(time.time() - member(note, "time", int | float)) < LEASE_SECONDS:
            return str(note.get("token"))
    return None


def _publication_in(content: bytes, name: str) -> Publication:
    try:
        note = json_text.read_object(content)
        if member(note, "version", int) > VERSION:
            raise NewerFormatError(f"krepro/{name} on the remote", note["version"], VERSION)
        folders = member(note, "folders", dict)
        return Publication(
            member(note, "time", int | float),
            member(note, "base", str | None),
            {md5: list(map(str, member(folders, md5, list))) for md5 in folders},
        )
    except FormatError as error:
        raise KreproError(
            f"krepro/{name} on the remote {error}, so it is not known what someone has published; "
            "once all branches are pushed, delete that file"
        ) from None
