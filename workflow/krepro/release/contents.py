"""Compare a tarball with its statement, and the objects in its archives with its SBOM."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import kpack, tarball
from krepro.release import layout
from krepro.release.regular_files import open_regular
from krepro.release.sbom_reader import Sbom
from krepro.release.statements import Statement
from krepro.storage.mapped import Mappings

ARCHIVE_SUFFIX = ".kpack"
# The table of an archive has this much besides its keys, in all and for each entry.
_TABLE_BYTES, _TABLE_BYTES_PER_ENTRY = 4096, 256


class TarballChecker:
    """A checker of the tarballs of one release, which decompresses each distinct object once."""

    def __init__(self) -> None:
        self._object_digests: dict[tuple[bytes, int, str], str] = {}
        self._unpacked = 0

    def check(self, path: Path, statement: Statement, sbom: Sbom) -> dict[str, int]:
        """Return the size of each file in a tarball by place, or raise FormatError at a difference.

        The tarball is read once, so the bytes that are examined are the bytes that are hashed.
        """
        digest = hashlib.sha256()
        sizes = {}
        self._unpacked = 0
        with open_regular(path) as file:

            def read_bytes(size: int) -> bytes:
                chunk = file.read(size)
                digest.update(chunk)
                return chunk

            for member in tarball.read(read_bytes):
                place = member.name.removeprefix(layout.CONTENT)
                if place == member.name or place not in statement.files:
                    raise FormatError(f"has {member.name}, which its statement does not name")
                content = _read_member(member, statement.files[place])
                if place.endswith(ARCHIVE_SUFFIX):
                    self._check_archive(place, content, sbom.archives.get(place, {}), file.tell())
                sizes[place] = member.size
        if missing := (statement.files.keys() | sbom.archives.keys()) - sizes.keys():
            raise FormatError(f"lacks {layout.CONTENT}{min(missing)}")
        if digest.hexdigest() != statement.tarball_sha256:
            raise FormatError("has another digest than its statement names")
        return sizes

    def _check_archive(
        self, place: str, content: memoryview, expected: Mapping[str, str], packed: int
    ) -> None:
        """Raise FormatError unless an archive holds exactly the expected object under each key.

        `packed` is how much of the tarball has been read, which limits what may be decompressed.
        """
        # Parsing a table takes many times its size in memory.
        most_bytes = _TABLE_BYTES + sum(
            _TABLE_BYTES_PER_ENTRY + 2 * len(key.encode(errors="replace")) for key in expected
        )
        try:
            if kpack.table_size(content) > most_bytes:
                raise FormatError("lists more than its SBOM does")
            archive = kpack.read(content)
            keys = [key for key, _ in archive.entries]
            if len(keys) != len(expected) or set(keys) != expected.keys():
                raise FormatError("has other entries than its SBOM lists")
            digests: dict[tuple[int, int], str] = {}
            for entry in archive.entries.values():
                blob = (entry.ordinal, entry.original_size)
                if blob not in digests:
                    digests[blob] = self._digest_of(archive, entry, packed)
                if digests[blob] != expected[entry.key]:
                    raise FormatError(f"holds another object for {entry.key} than its SBOM lists")
        except FormatError as error:
            raise FormatError(f"has {place}, which {error}") from None

    def _digest_of(self, archive: kpack.Archive, entry: kpack.Entry, packed: int) -> str:
        start, end = archive.spans[entry.ordinal]
        self._unpacked += max(entry.original_size, end - start)
        if self._unpacked > tarball.FREE_BYTES + tarball.MAX_EXPANSION * packed:
            raise FormatError("expands to more than the limit for a tarball of this size")
        stored = hashlib.sha256(archive.content[start:end]).digest()
        key = (stored, entry.original_size, archive.scheme)
        if key not in self._object_digests:
            self._object_digests[key] = sha256(archive.extract(entry))
        return self._object_digests[key]


def read_objects(path: Path, statement: Statement) -> Iterator[bytes]:
    """Yield every object in a tarball that has been verified."""
    with open_regular(path) as file:
        for member in tarball.read(file.read):
            if member.name.endswith(ARCHIVE_SUFFIX):
                digest = statement.files.get(member.name.removeprefix(layout.CONTENT), "")
                archive = kpack.read(_read_member(member, digest))
                yield from map(archive.extract, archive.entries.values())


def _read_member(member: tarball.Member, expected_sha256: str) -> memoryview:
    """Check a member's digest, and return its content if it is an archive."""
    digest = hashlib.sha256()
    is_archive = member.name.endswith(ARCHIVE_SUFFIX)
    with Mappings().spool(member.size if is_archive else 0) as spool:
        for chunk in member.chunks:
            digest.update(chunk)
            if is_archive:
                spool.write(chunk)
    if digest.hexdigest() != expected_sha256:
        raise FormatError(f"has another {member.name} than its statement names")
    return spool.content
