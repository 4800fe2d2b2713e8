"""Read a tree of files from elsewhere, which may hold links or files that were not fetched."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats.code_object import MAX_OBJECT_BYTES
from krepro.formats.paths import stays_inside

OBJECT_SUFFIXES = (".co", ".hsaco")
_MAX_FILES = 1_000_000
_LFS_POINTER = b"version https://git-lfs."


class NotFetchedError(FormatError):
    """A file is only a placeholder for content that is still on a server."""


def list_tree(tree: Path) -> dict[str, Path]:
    """Return the files below a folder, by `/`-separated relative path, leaving out `.git`.

    A link to a folder is followed, unless it leads back to a folder above itself.
    """
    files = {}
    pending = [(tree, "", frozenset({tree.resolve()}))]
    while pending:
        folder, prefix, ancestors = pending.pop()
        for path in folder.iterdir():
            if not path.is_dir():
                files[prefix + path.name] = path
                continue
            real_path = path.resolve()
            is_cycle = any(ancestor.is_relative_to(real_path) for ancestor in ancestors)
            if path.name != ".git" and not is_cycle:
                pending.append((path, f"{prefix}{path.name}/", ancestors | {real_path}))
        if len(files) + len(pending) > _MAX_FILES:
            raise KreproError(
                f"{tree}: holds more than {_MAX_FILES:,} files; name a folder inside it"
            )
    return dict(sorted(files.items()))


def read_source_file(name: str, path: Path) -> bytes:
    """Return a file's content, and raise FormatError if it cannot be stored under `name`."""
    if not stays_inside(name):
        raise FormatError("has a name that not every system can store")
    return read_object_file(path)


def read_object_file(path: Path) -> bytes:
    """Return a file's content, and raise FormatError if it cannot be an object or is not fetched."""
    require_regular_file(path)
    if path.stat().st_size > MAX_OBJECT_BYTES:
        raise FormatError("is larger than hipDNN accepts")
    content = path.read_bytes()
    require_fetched(content)
    return content


def require_regular_file(path: Path) -> None:
    """Raise FormatError unless a path leads to a regular file."""
    if path.is_symlink() and not path.exists():
        raise FormatError(f"is a link to {os.readlink(path)}, which does not exist")
    if not path.exists():
        raise FormatError("does not exist; check the path")
    if not path.is_file():
        raise FormatError("is not a regular file")


def require_fetched(head: bytes) -> None:
    """Raise NotFetchedError if the first bytes of a file are those of a placeholder."""
    if head.startswith(_LFS_POINTER):
        raise NotFetchedError("is a Git LFS pointer, and not the file; run `git lfs pull` there")


def find_name_collision(names: Iterable[str]) -> tuple[str, str] | None:
    """Return two names that Windows or macOS would treat as the same file, or None."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
        if first != name:
            return first, name
    return None
