"""Measure and prune the content cache. A build that loses an entry meanwhile makes it again."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.common.cache import LAYOUT
from krepro.errors import KreproError
from krepro.storage.files import cache_folder

_DAY = 86_400


@dataclass
class Usage:
    """What the cache holds now, and what was dropped from it."""

    folder: str
    entries: int = 0
    bytes: int = 0
    removed_entries: int = 0
    removed_bytes: int = 0


def prune(*, max_bytes: int | None = None, max_days: int | None = None) -> Usage:
    """Drop the least recently used entries until both limits hold. With neither, only measure.

    Pruning also drops every entry of another release's layout, since those are never read.
    """
    folder = cache_folder()
    usage = Usage(str(folder))
    now = time.time()
    total = 0
    is_pruning = max_bytes is not None or max_days is not None
    for used, size, path in sorted(_entries(folder), reverse=True):
        total += size if path.parents[2].name == LAYOUT else 0
        if path.suffix == ".partial":  # a young one is being written
            is_dropped = is_pruning and now - used > _DAY
        elif path.parents[2].name != LAYOUT:
            is_dropped = is_pruning
        else:
            is_old = max_days is not None and now - used > max_days * _DAY
            is_dropped = is_old or (max_bytes is not None and total > max_bytes)
        if is_dropped:
            _remove(path)
            usage.removed_entries += 1
            usage.removed_bytes += size
        else:
            usage.entries += 1
            usage.bytes += size
    return usage


def _entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    """Only what has an entry's name, in case the variable points at a folder of other things."""
    for path in folder.glob(f"v[0-9]/*/??/{'[0-9a-f]' * 64}*"):
        with contextlib.suppress(FileNotFoundError):
            stat = os.lstat(path)
            yield stat.st_mtime, stat.st_size, path


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise KreproError(
            f"{path}: cannot be removed: {error.strerror}; prune as a user who may write the cache"
        ) from None
