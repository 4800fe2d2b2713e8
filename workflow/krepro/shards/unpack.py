"""List and extract any version 1 kpack archive, whoever wrote it."""

import re
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError, KreproError
from krepro.formats import kpack
from krepro.storage.files import read_if_present, write_atomically

LARGEST_ARCHIVE = 8 << 30


@dataclass(frozen=True)
class ListedEntry:
    """One object of an archive, as `krepro kpack list` shows it."""

    key: str
    arch: str
    ordinal: int
    bytes: int
    stored_bytes: int
    sha256: str


@dataclass(frozen=True)
class Listing:
    """The properties and entries of an archive."""

    group: str
    arches: tuple[str, ...]
    scheme: str
    entries: list[ListedEntry]


class NoSuchEntryError(KreproError):
    """The error for a name that matches no entry of an archive."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(f"{path}: has no entry {name!r}; see `krepro kpack list`")


def open_archive(path: Path) -> kpack.Archive:
    """Read an archive's file and its table of contents."""
    if path.stat().st_size > LARGEST_ARCHIVE:
        raise KreproError(f"{path}: is larger than {LARGEST_ARCHIVE >> 30} GiB")
    try:
        return kpack.read(path.read_bytes())
    except FormatError as error:
        raise FormatError(f"{path}: {error}; fetch or pack it again") from None


def pick_entries(archive: kpack.Archive, path: Path, names: Sequence[str]) -> list[kpack.Entry]:
    """Return the entries with these names, or all entries if no name is given.

    A name is either a key, or an instance's name, which is the key without its hash.
    """
    entries = list(archive.entries.values())
    if not names:
        return entries
    picked = []
    for name in names:
        matches = [entry for entry in entries if entry.key == name]
        if not matches:
            pattern = re.escape(re.sub(r"\.(hsaco|co)$", "", name)) + "_[0-9a-f]{12}"
            matches = [entry for entry in entries if re.fullmatch(pattern, entry.key)]
        if not matches:
            raise NoSuchEntryError(path, name)
        picked += matches
    return picked


def list_archive(path: Path) -> Listing:
    """Return the listing of an archive. Every entry is decompressed, to get its digest."""
    archive = open_archive(path)
    entries = [
        ListedEntry(
            key=entry.key,
            arch=entry.arch,
            ordinal=entry.ordinal,
            bytes=entry.original_size,
            stored_bytes=len(archive.stored(entry)),
            sha256=sha256(_extract(archive, entry, path)),
        )
        for entry in archive.entries.values()
    ]
    group = str(archive.table.get("group_name", ""))
    return Listing(group, archive.arches, archive.scheme, entries)


def extract_archive(path: Path, names: Sequence[str], out: Path) -> list[Path]:
    """Write the named entries to `out/<arch>/<key>.hsaco`, and return those paths."""
    archive = open_archive(path)
    written = []
    for entry in pick_entries(archive, path, names):
        file = out / _safe_file_name(entry.arch) / f"{_safe_file_name(entry.key)}.hsaco"
        content = _extract(archive, entry, path)
        if read_if_present(file) not in (None, content):
            raise KreproError(f"{file}: exists and differs; give --out another folder")
        write_atomically(file, content)
        written.append(file)
    return written


def _safe_file_name(text: str) -> str:
    """Escape and shorten any text into a file name that cannot leave its folder."""
    if not text:
        return "%"
    name = re.sub(r"^\.", "%2E", urllib.parse.quote(text, safe="+#="))
    return name if len(name) <= 200 else f"{name[:180]}-{sha256(text.encode())[:16]}"


def _extract(archive: kpack.Archive, entry: kpack.Entry, path: Path) -> bytes:
    try:
        return archive.extract(entry)
    except FormatError as error:
        raise CheckFailedError(f"{path}: {error}; fetch or pack it again") from None
