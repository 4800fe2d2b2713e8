"""Take the workspace lock, a file lock that keeps runs from reading folders during a swap."""

import contextlib
import os
import sys
from pathlib import Path

from krepro.storage.file_lock import holding

_LOCK_FILE = "build/swap.lock"
_INHERITED_VARIABLE = "KREPRO_INHERITED_LOCK"


def exclusive_lock(root: Path) -> contextlib.AbstractContextManager[None]:
    """Return a context that waits until no other process uses the folders, and keeps them out."""
    if _is_inherited(root):
        return contextlib.nullcontext()
    return holding(root / _LOCK_FILE)


def shared_lock(root: Path) -> contextlib.AbstractContextManager[None]:
    """Return a context that waits until no process changes the folders, and keeps writers out.

    It writes nothing to the workspace, so it takes no lock if the lock file does not exist.
    """
    if _is_inherited(root) or sys.platform == "win32" or not (root / _LOCK_FILE).exists():
        return contextlib.nullcontext()
    return holding(root / _LOCK_FILE, is_shared=True)


def inherited_lock_variable(root: Path) -> dict[str, str]:
    """Return the environment variable that tells a child that its parent holds the workspace lock.

    Without it, the child would wait for that lock forever.
    """
    return {_INHERITED_VARIABLE: str(root.resolve())}


def _is_inherited(root: Path) -> bool:
    return os.environ.get(_INHERITED_VARIABLE) == str(root.resolve())
