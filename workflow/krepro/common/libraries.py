"""The files of a library, such as a rocKE checkout or ROCm's headers.

Its digest covers exactly these files, and a compile sees no others in it.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from krepro.errors import KreproError

MOST_FILES = 1_000_000
_VOLATILE = ("__pycache__", ".git")


class LibraryFile(NamedTuple):
    """A file, or a link that leads back to a folder above it."""

    name: str  # from the library's folder, through any links
    real_path: str
    loop: str | None = None  # for such a link, the name of the folder that it leads back to


def covered_parts(library: str) -> list[str]:
    """Return the folders that count. Of a rocKE checkout that is only what gets imported."""
    parts = [f"{library}/platform/python", f"{library}/library"]
    return parts if os.path.isdir(parts[0]) else [library]


def files_of_library(library: str, roots: set[str] | None = None) -> list[LibraryFile]:
    """Return every file of a library, those behind links to folders included.

    `roots` gains the real path of each of its covered parts, and of whatever a link in one leads to.
    """
    roots = set() if roots is None else roots
    if not os.path.isdir(library):
        return [LibraryFile("", os.path.realpath(library))]
    files = []
    for part in filter(os.path.isdir, covered_parts(library)):
        prefix = f"{part}/".removeprefix(f"{library}/")
        roots.add(os.path.realpath(part))
        for file in _files_below(os.path.realpath(part), prefix, roots, {}):
            files.append(file)
            if len(files) > MOST_FILES:
                raise KreproError(
                    f"{library}: has more than {MOST_FILES:,} files, with those behind its links; "
                    "name a smaller folder"
                )
    return files


def _files_below(
    folder: str, prefix: str, roots: set[str], above: dict[str, str]
) -> Iterator[LibraryFile]:
    """`above` has the name of each folder on the way here, by its real path."""
    above = above | {folder: prefix}
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _VOLATILE]
    for entry in entries:
        name = prefix + entry.name
        real_path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        if entry.is_symlink():
            roots.add(real_path)
        if real_path in above:
            yield LibraryFile(name, real_path, loop=above[real_path])
        elif os.path.isdir(real_path):
            yield from _files_below(real_path, f"{name}/", roots, above)
        elif os.path.isfile(real_path):
            yield LibraryFile(name, real_path)
