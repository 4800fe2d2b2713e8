"""Move a file out of krepro's way. What krepro did not make, or cannot make again, it never deletes."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from krepro.storage.files import move, read_if_present

DISPLACED = "build/displaced"


def displace(root: Path, file: Path, name: str) -> None:
    """Keep it under `name`, or with a number added if another file has that place."""
    content = None if file.is_symlink() else read_if_present(file)
    for place in _places(root / DISPLACED, name):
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
