"""Measure and prune the content cache.

Pruning is safe during a build, because a build that misses an entry creates it again.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.common.cache import LAYOUT
from krepro.errors import KreproError
from krepro.storage.files import cache_folder

_SECONDS_PER_DAY = 86_400


@dataclass
class Usage:
    """The size of the cache, and of what was pruned. The field names are keys of the JSON output."""

    folder: str
    entries: int = 0
    bytes: int = 0
    removed_entries: int = 0
    removed_bytes: int = 0


def prune(*, max_bytes: int | None = None, max_days: int | None = None) -> Usage:
    """Remove the least recently used entries until the cache is within both limits.

    With neither limit, the cache is only measured. Pruning also removes every entry in another
    release's layout, since this release never reads those entries.
    """
    folder = cache_folder()
    usage = Usage(str(folder))
    now = time.time()
    running_total = 0
    is_pruning = max_bytes is not None or max_days is not None
    for last_used, size, path in sorted(_list_entries(folder), reverse=True):
        age = now - last_used
        has_current_layout = path.parents[2].name == LAYOUT
        if has_current_layout:
            running_total += size
        if path.suffix == ".partial":
            # A build may still be writing a recent partial file.
            should_remove = is_pruning and age > _SECONDS_PER_DAY
        elif not has_current_layout:
            should_remove = is_pruning
        else:
            is_too_old = max_days is not None and age > max_days * _SECONDS_PER_DAY
            is_over_limit = max_bytes is not None and running_total > max_bytes
            should_remove = is_too_old or is_over_limit
        if should_remove:
            _remove_entry(path)
            usage.removed_entries += 1
            usage.removed_bytes += size
        else:
            usage.entries += 1
            usage.bytes += size
    return usage


def _list_entries(folder: Path) -> Iterator[tuple[float, int, Path]]:
    """Yield each cache entry's time of last use, size and path.

    Only files that are named like entries count, in case `KREPRO_CACHE_DIR` holds other files too.
    """
    for path in folder.glob(f"v[0-9]/*/??/{'[0-9a-f]' * 64}*"):
        with contextlib.suppress(FileNotFoundError):
            stat = os.lstat(path)
            yield stat.st_mtime, stat.st_size, path


def _remove_entry(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise KreproError(
            f"{path}: cannot be removed: {error.strerror}; prune as a user who may write the cache"
        ) from None
