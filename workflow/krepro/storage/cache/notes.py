"""Pass the shared cache's troubles between the jobs of one Snakemake run, through two files.

The jobs leave the warning to Snakemake's own process, which prints it once. On a cluster, nobody
would read it in a job's log.
"""

import contextlib
from pathlib import Path

_WARNING = "shared-cache.log"
_GIVEN_UP = "shared-cache-given-up"


def leave_warning(folder: Path, warning: str, *, is_fatal: bool) -> bool:
    """Leave the run's warning, and return whether that worked. Only a fatal one replaces another."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            path = folder / (_GIVEN_UP if is_fatal else _WARNING)
            with path.open("x", encoding="utf-8") as file:
                file.write(warning)
    except OSError:
        return False
    return True


def has_given_up(folder: Path) -> bool:
    """Return whether a job of the run has found the shared cache to be down or too slow."""
    try:
        return (folder / _GIVEN_UP).exists()
    except OSError:
        return False


def read_warning(folder: Path) -> list[str]:
    """Return the run's one warning in a list, or an empty list."""
    for name in (_GIVEN_UP, _WARNING):
        with contextlib.suppress(OSError):
            return [(folder / name).read_text(encoding="utf-8")]
    return []
