"""List the files of a library, such as a rocKE checkout or ROCm's headers.

A library's digest covers exactly these files, and a compile sees no other file of the library.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from krepro.errors import KreproError

MAX_FILES = 1_000_000
_IGNORED_NAMES = ("__pycache__", ".git")


class LibraryFile(NamedTuple):
    """A file of a library, or a link that leads back to a folder above it."""

    name: str  # relative to the library's folder, with links left unresolved
    real_path: str
    loop: str | None = None  # for such a link, the name of the folder that it leads back to


def covered_parts(library: str) -> list[str]:
    """Return the folders that a library's digest covers.

    For a rocKE checkout, these are only the folders that Python imports from.
    """
    parts = [f"{library}/platform/python", f"{library}/library"]
    return parts if os.path.isdir(parts[0]) else [library]


def files_of_library(library: str, roots: set[str] | None = None) -> list[LibraryFile]:
    """Return every file of a library, including the files behind links to folders.

    The real path of each covered folder, and of each link's target, is added to `roots`.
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
            if len(files) > MAX_FILES:
                raise KreproError(
                    f"{library}: has more than {MAX_FILES:,} files, with those behind its links; "
                    "name a smaller folder"
                )
    return files


def _files_below(
    folder: str, prefix: str, roots: set[str], ancestors: dict[str, str]
) -> Iterator[LibraryFile]:
    """Yield the files below a folder, following links, with `prefix` before each name.

    `ancestors` maps the real path of each folder on the way here to its name, to detect loops.
    """
    ancestors = ancestors | {folder: prefix}
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name not in _IGNORED_NAMES]
    for entry in entries:
        name = prefix + entry.name
        real_path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        if entry.is_symlink():
            roots.add(real_path)
        if real_path in ancestors:
            yield LibraryFile(name, real_path, loop=ancestors[real_path])
        elif os.path.isdir(real_path):
            yield from _files_below(real_path, f"{name}/", roots, ancestors)
        elif os.path.isfile(real_path):
            yield LibraryFile(name, real_path)
