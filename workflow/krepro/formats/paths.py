"""Relative paths that come out of files, and so must not be trusted."""

import re

_UNSAFE = re.compile(r"[\\:]|(?:^|/)\.{0,2}(?:/|$)")
LONGEST_PATH = 1024


def stays_inside(path: str) -> bool:
    """Whether a `/`-separated path names something below its folder, on any system."""
    return len(path) <= LONGEST_PATH and path.isprintable() and not _UNSAFE.search(path)
