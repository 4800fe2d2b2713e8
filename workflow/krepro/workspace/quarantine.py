"""Move files that are in krepro's way to the quarantine.

krepro never deletes a file that it did not write, or that it cannot create again.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from krepro.storage.files import move, read_if_present
from krepro.storage.git import data_folder, find_repository_root

_FOLDER_WITHOUT_GIT = "build/displaced"


def quarantine_folder(root: Path) -> Path:
    """Return a workspace's quarantine.

    It is inside git's own directory if there is one, so that `git clean -x` does not delete it.
    """
    checkout, data = find_repository_root(root), data_folder(root)
    if checkout is None or data is None:
        return root / _FOLDER_WITHOUT_GIT
    return data / "quarantine" / root.relative_to(checkout)


def move_to_quarantine(root: Path, file: Path, name: str) -> None:
    """Move a file to the quarantine, under the relative path `name`.

    If another file has that path, a number is appended. If an identical file has it, the file is
    just deleted.
    """
    content = None if file.is_symlink() else read_if_present(file)
    for path in _candidate_paths(quarantine_folder(root), name):
        if not os.path.lexists(path):
            move(file, path)
            return
        if content is not None and not path.is_symlink() and read_if_present(path) == content:
            file.unlink()
            return


def unused_quarantine_path(root: Path, name: str) -> Path:
    """Return a path in the quarantine for `name` at which nothing exists yet."""
    candidates = _candidate_paths(quarantine_folder(root), name)
    return next(path for path in candidates if not os.path.lexists(path))


def _candidate_paths(folder: Path, name: str) -> Iterator[Path]:
    """Return the paths to try for `name`. A parent is numbered too if a file has its name."""
    *parents, file_name = name.split("/")
    for parent in parents:
        folder = next(path for path in _numbered_paths(folder / parent) if _can_be_folder(path))
    return _numbered_paths(folder / file_name)


def _numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, `path.2`, `path.3` and so on, shortening a name that would get too long."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name[:240]}.{number}")


def _can_be_folder(path: Path) -> bool:
    """Return whether a path is free, or is a real folder and not a link to one."""
    return not os.path.lexists(path) or (path.is_dir() and not path.is_symlink())
