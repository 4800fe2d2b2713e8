"""Move a file out of krepro's way. What krepro did not make, or cannot make again, it never deletes."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from krepro.storage.files import list_files, move, read_if_present, remove_empty_folders
from krepro.storage.git import data_folder, repository_of

_FIRST_PLACE = "build/displaced"  # where krepro 0.1.0 kept them, and where they go with no git


def quarantine_folder(root: Path) -> Path:
    """Return the folder that a workspace's displaced files go to."""
    top, data = repository_of(root), data_folder(root)
    if top is None or data is None:
        return root / _FIRST_PLACE
    return data / "quarantine" / root.relative_to(top)


def move_the_first_quarantine(root: Path) -> None:
    """Move what lies under `build/`, since `git clean -x` would delete it there."""
    old = root / _FIRST_PLACE
    if old.is_dir() and not old.is_symlink() and quarantine_folder(root) != old:
        for name, entry in list_files(old).items():
            move_to_quarantine(root, Path(entry.path), name)
        remove_empty_folders(old)


def move_to_quarantine(root: Path, file: Path, name: str) -> None:
    """Keep it under `name`, or with a number added if another file has that place."""
    content = None if file.is_symlink() else read_if_present(file)
    for place in _places(quarantine_folder(root), name):
        if not os.path.lexists(place):
            move(file, place)
            return
        if content is not None and not place.is_symlink() and read_if_present(place) == content:
            file.unlink()
            return


def _places(folder: Path, name: str) -> Iterator[Path]:
    *parents, last = name.split("/")
    for parent in parents:
        folder = next(path for path in _numbered(folder / parent) if _can_be_entered(path))
    return _numbered(folder / last)


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name[:240]}.{number}")


def _can_be_entered(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_dir() and not path.is_symlink())
