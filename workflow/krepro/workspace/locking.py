"""Let the runs in one workspace take turns, so that none reads folders which another is swapping."""

import contextlib
import os
import sys
from pathlib import Path

from krepro.storage.mutex import holding

_MUTEX = "build/swap.lock"
_LENT = "KREPRO_TURN"


def exclusive_lock(root: Path) -> contextlib.AbstractContextManager[None]:
    """Wait to be the only process that uses the folders."""
    return contextlib.nullcontext() if _is_lent(root) else holding(root / _MUTEX)


def shared_lock(root: Path) -> contextlib.AbstractContextManager[None]:
    """Wait until nothing changes the folders. It writes nothing to the workspace."""
    if _is_lent(root) or sys.platform == "win32" or not (root / _MUTEX).exists():
        return contextlib.nullcontext()
    return holding(root / _MUTEX, is_shared=True)


def inherited_lock_variable(root: Path) -> dict[str, str]:
    """The variable that gives this process's turn to a child, which would else wait for ever."""
    return {_LENT: str(root.resolve())}


def _is_lent(root: Path) -> bool:
    return os.environ.get(_LENT) == str(root.resolve())
