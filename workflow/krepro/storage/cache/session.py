"""Give all code in a process the same cache, so that its time limit and its warning are shared."""

import atexit
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from krepro.storage.cache.results import ResultCache
    from krepro.storage.cache.settings import SharedSettings

_open: "dict[tuple[Path, SharedSettings | None], ResultCache]" = {}
_opening = threading.Lock()


def open_cache(folder: Path | None = None) -> "ResultCache":
    """Return the cache that the environment names. `folder` replaces its local folder.

    Raises KreproError if a variable has a wrong value.
    """
    # Every command imports this module in order to close the cache, but few open it.
    from krepro.storage.cache.results import ResultCache
    from krepro.storage.cache.settings import read_settings
    from krepro.storage.files import cache_folder

    settings = folder or cache_folder(), read_settings()
    with _opening:
        if settings not in _open:
            _open[settings] = ResultCache(*settings)
        return _open[settings]


@atexit.register  # for programs that call krepro's functions; a command closes the cache itself
def close_cache(*, finishes_writes: bool = True) -> list[str]:
    """Finish the writes to the shared cache and save the counts. Return the warnings to print."""
    warnings = []
    while _open:
        _, cache = _open.popitem()
        if warning := cache.close(finishes_writes=finishes_writes):
            warnings.append(warning)
    return warnings
