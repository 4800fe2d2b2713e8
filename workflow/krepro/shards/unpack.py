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
    """One object of an archive."""

    key: str
    arch: str
    ordinal: int
    bytes: int
    stored_bytes: int
    sha256: str


@dataclass(frozen=True)
class Listing:
    """All that an archive holds."""

    group: str
    arches: tuple[str, ...]
    scheme: str
    entries: list[ListedEntry]


class NoSuchEntryError(KreproError):
    """An archive has no entry of that name."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(f"{path}: has no entry {name!r}; see `krepro kpack list`")


def open_archive(path: Path) -> kpack.Archive:
    if path.stat().st_size > LARGEST_ARCHIVE:
        raise KreproError(f"{path}: is larger than {LARGEST_ARCHIVE >> 30} GiB")
    try:
        return kpack.read(path.read_bytes())
    except FormatError as error:
        raise FormatError(f"{path}: {error}; fetch or pack it again") from None


def pick_entries(archive: kpack.Archive, path: Path, names: Sequence[str]) -> list[kpack.Entry]:
    """By key, or by instance name, which is the key less its hash. No name means all."""
    entries = list(archive.entries.values())
    if not names:
        return entries
    picked = []
    for name in names:
        found = [entry for entry in entries if entry.key == name]
        if not found:
            pattern = re.escape(re.sub(r"\.(hsaco|co)$", "", name)) + "_[0-9a-f]{12}"
            found = [entry for entry in entries if re.fullmatch(pattern, entry.key)]
        if not found:
            raise NoSuchEntryError(path, name)
        picked += found
    return picked


def list_archive(path: Path) -> Listing:
    archive = open_archive(path)
    entries = [
        ListedEntry(
            key=entry.key,
            arch=entry.arch,
            ordinal=entry.ordinal,
            bytes=entry.original_size,
            stored_bytes=len(archive.stored(entry)),
            sha256=sha256(_content(archive, entry, path)),
        )
        for entry in archive.entries.values()
    ]
    group = str(archive.table.get("group_name", ""))
    return Listing(group, archive.arches, archive.scheme, entries)


def extract_archive(path: Path, names: Sequence[str], out: Path) -> list[Path]:
    """Writes `out/<arch>/<key>.hsaco`, with the key escaped so that it stays inside `out`."""
    archive = open_archive(path)
    written = []
    for entry in pick_entries(archive, path, names):
        place = out / _file_name(entry.arch) / f"{_file_name(entry.key)}.hsaco"
        content = _content(archive, entry, path)
        if read_if_present(place) not in (None, content):
            raise KreproError(f"{place}: exists and differs; give --out another folder")
        write_atomically(place, content)
        written.append(place)
    return written


def _file_name(text: str) -> str:
    name = re.sub(r"^\.", "%2E", urllib.parse.quote(text, safe="+#=")) or "%"
    return name if len(name) <= 200 else f"{name[:180]}-{sha256(text.encode())[:16]}"


def _content(archive: kpack.Archive, entry: kpack.Entry, path: Path) -> bytes:
    try:
        return archive.extract(entry)
    except FormatError as error:
        raise CheckFailedError(f"{path}: {error}; fetch or pack it again") from None
