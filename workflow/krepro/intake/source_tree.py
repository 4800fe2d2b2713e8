"""Read someone else's tree of files, which may be full of links, or not wholly fetched."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats.code_object import LARGEST_OBJECT
from krepro.formats.paths import stays_inside

OBJECT_SUFFIXES = (".co", ".hsaco")
MOST_FILES = 1_000_000
_LFS_POINTER = b"version https://git-lfs."


class NotFetchedError(FormatError):
    """A file stands for content that is still on a server."""


def files_in(tree: Path) -> dict[str, Path]:
    """By `/`-separated path. A linked folder is entered, unless it leads back to one above it."""
    found = {}
    pending = [(tree, "", frozenset({tree.resolve()}))]
    while pending:
        folder, start, above = pending.pop()
        for path in folder.iterdir():
            if not path.is_dir():
                found[start + path.name] = path
            elif path.name != ".git" and not any(
                each.is_relative_to(path.resolve()) for each in above
            ):
                pending.append((path, f"{start}{path.name}/", above | {path.resolve()}))
        if len(found) + len(pending) > MOST_FILES:
            raise KreproError(
                f"{tree}: holds more than {MOST_FILES:,} files; name a folder inside it"
            )
    return dict(sorted(found.items()))


def content_of(name: str, path: Path) -> bytes:
    """Raises FormatError with what keeps the file from being taken."""
    if not stays_inside(name):
        raise FormatError("has a name that not every system can store")
    if path.is_symlink() and not path.exists():
        raise FormatError(f"is a link to {os.readlink(path)}, which does not exist")
    if not path.is_file() or path.stat().st_size > LARGEST_OBJECT:
        raise FormatError("is no regular file, or is larger than hipDNN accepts")
    content = path.read_bytes()
    if content.startswith(_LFS_POINTER):
        raise NotFetchedError("is a Git LFS pointer, and not the file; run `git lfs pull` there")
    return content


def twins_among(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that Windows or macOS would take for one file."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
        if first != name:
            return first, name
    return None
