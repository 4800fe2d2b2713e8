"""Count the cache's hits and misses in a file, to which each command adds its own as it ends."""

import contextlib
import enum
import json
from collections import Counter
from pathlib import Path

from krepro.storage.file_lock import holding_folder
from krepro.storage.files import read_if_present, write_atomically

ANY_KIND = ""  # An error is counted for the cache as a whole.
_FILE = "counters.json"


class Event(enum.StrEnum):
    """Something that is counted. The values are keys of the JSON output."""

    LOCAL_HIT = "local_hits"
    LOCAL_MISS = "local_misses"
    SHARED_HIT = "shared_hits"
    SHARED_MISS = "shared_misses"
    SHARED_WRITE = "shared_writes"
    SHARED_ERROR = "shared_errors"


Counts = Counter[tuple[str, Event]]  # by kind of entry and event


def read(folder: Path) -> Counts:
    """Return the counts of a cache. A damaged file counts as an empty one."""
    with contextlib.suppress(OSError, ValueError, TypeError, OverflowError, RecursionError):
        rows = json.loads(read_if_present(folder / _FILE) or b"[]")
        return Counter({(str(kind), Event(event)): int(count) for kind, event, count in rows})
    return Counter()


def add(folder: Path, counts: Counts) -> None:
    """Add to the counts of a cache, ignoring errors: a read-only cache must not fail a build."""
    # `holding` would start a thread, which Python 3.12 refuses in a handler of `atexit`.
    with contextlib.suppress(OSError), holding_folder(folder):
        rows = [[*name, count] for name, count in sorted((read(folder) + counts).items())]
        write_atomically(folder / _FILE, json.dumps(rows).encode())


def reset(folder: Path) -> None:
    """Set the counts of a cache to zero."""
    (folder / _FILE).unlink(missing_ok=True)
