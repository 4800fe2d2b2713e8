"""Validate relative paths that are read from files, and so cannot be trusted."""

import re

# This matches a backslash, a colon, or a component that is empty, `.` or `..`.
_UNSAFE = re.compile(r"[\\:]|(?:^|/)\.{0,2}(?:/|$)")
MAX_PATH_LENGTH = 1024


def stays_inside(path: str) -> bool:
    """Return whether a `/`-separated path stays below its folder on every operating system."""
    return len(path) <= MAX_PATH_LENGTH and path.isprintable() and not _UNSAFE.search(path)
