"""Keep `gc` from deleting blobs that a `publish` on another machine relies on.

Each command first writes its own note on the remote, and only then looks for the other's note. So
at least one of them sees the other: `gc` keeps the blobs that a publication names, and `publish`
waits until the lease of `gc` ends.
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
LEASE_SECONDS = 600  # A `gc` that has not renewed its lease for this long is assumed to be dead.
PUBLICATION_DAYS = 30  # A publication's commit has this long to reach the clone that runs `gc`.
_LEASE_NOTE = "gc.json"
_PUBLICATION_PREFIX = "published-"
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Publication:
    """A record of the blobs that one `publish` has put on a remote, or has found there."""

    time: float
    base: str | None  # the commit that was checked out
    folders: dict[str, list[str]]  # the MD5s of each listing's files, if the listing was new


def announce(remote: Remote, base: str | None, folders: dict[str, list[str]]) -> None:
    """Write a publication's note on the remote, so that `gc` keeps these folders' blobs."""
    publication = Publication(time.time(), base, folders)
    name = f"{_PUBLICATION_PREFIX}{digest_of([base, folders])[:32]}.json"
    remote.write_note(name, json_text.compact({"version": VERSION, **asdict(publication)}))


def publications(remote: Remote) -> dict[str, Publication]:
    """Return every publication that the remote has a note of, by the note's name."""
    by_name = {}
    for name in remote.note_names():
        content = remote.read_note(name) if name.startswith(_PUBLICATION_PREFIX) else None
        if content is not None:
            by_name[name] = _read_publication(content, name)
    return by_name


def has_expired(publication: Publication) -> bool:
    """Return whether a publication is too old to protect its blobs."""
    return time.time() - publication.time > PUBLICATION_DAYS * 86_400


def wait_for_gc(remote: Remote) -> bool:
    """Wait until no `gc` is deleting from the remote, and return whether one was."""
    has_waited = False
    while _lease_holder(remote):
        if not has_waited:
            logging.getLogger("krepro").warning(
                "waiting for `krepro gc`, which is deleting from the remote; "
                "if it has died, that takes up to %d minutes",
                LEASE_SECONDS // 60,
            )
        has_waited = True
        time.sleep(_POLL_SECONDS)
    return has_waited


class Lease:
    """The right to delete from a remote. A later `gc` takes it over, and the earlier one stops."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._token = os.urandom(16).hex()

    @contextlib.contextmanager
    def held(self) -> Iterator["Lease"]:
        """Hold the lease for the length of a `with` block."""
        self._write()
        try:
            yield self
        finally:
            if _lease_holder(self._remote) in (self._token, None):
                self._remote.remove_note(_LEASE_NOTE)

    def remove(self, md5s: Collection[str], *, batch_size: int = 500) -> None:
        """Delete blobs in batches, and renew the lease before each batch."""
        blobs = list(md5s)
        for start in range(0, len(blobs), batch_size):
            if _lease_holder(self._remote) != self._token:
                raise KreproError(
                    "another `krepro gc` has started on the remote, or this one was stalled; run it again"
                )
            self._write()
            self._remote.remove(blobs[start : start + batch_size])

    def _write(self) -> None:
        note = {"version": VERSION, "token": self._token, "time": time.time()}
        self._remote.write_note(_LEASE_NOTE, json.dumps(note).encode())


def _lease_holder(remote: Remote) -> str | None:
    """Return the token of the `gc` that holds an unexpired lease, or None."""
    # Some servers answer "access denied" for a missing file.
    with contextlib.suppress(WithheldError, FormatError):
        note = json_text.read_object(remote.read_note(_LEASE_NOTE) or b"")
        if abs(time.time() - member(note, "time", int | float)) < LEASE_SECONDS:
            return str(note.get("token"))
    return None


def _read_publication(content: bytes, name: str) -> Publication:
    """Parse the note of a publication. Raises KreproError if it cannot be read."""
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
