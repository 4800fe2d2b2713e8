"""Keep this machine's paths, and the values of an op's `environment`, out of what is recorded."""

import os
import re
from collections.abc import Iterable, Mapping

from krepro.worker.errors import BuildError

_SHORTEST_SECRET = 4
_SHORTEST_UNIQUE_PATH = 8  # A shorter path, such as /src, may be the middle of a relative path.


def reject_local_paths(content: bytes, description: str, local_paths: Iterable[str]) -> None:
    """Raise BuildError if the content mentions a local path, as it would differ in another checkout."""
    for path in sorted(local_paths, key=len, reverse=True):
        if os.fsencode(path) in content and re.search(os.fsencode(_pattern_for(path)), content):
            raise BuildError(
                f"{description} contains {path}, a path of this machine, so it would differ in another "
                "checkout; use paths relative to the workspace's root, and do not embed `__file__`"
            )


def redact(text: str, local_paths: Iterable[str], environment: Mapping[str, str]) -> str:
    """Return a message without this machine's paths or the values of environment variables.

    A path in the workspace becomes relative, any other local path becomes `...`, and the value of a
    variable becomes `$NAME`.
    """
    root = os.getcwd()
    for path in sorted(local_paths, key=len, reverse=True):
        if path == root:
            text = re.sub(_pattern_for(path), ".", text.replace(f"{root}/", ""))
        else:
            # Each process has a folder in the scratch folder that is named after its id.
            text = re.sub(_pattern_for(path) + r"(/\d+)?", "...", text)
    for name, value in environment.items():
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    return text


def _pattern_for(path: str) -> str:
    """Return a regular expression that matches a path, unless it is part of a longer name."""
    start = r"(?<![\w.-])" if len(path) < _SHORTEST_UNIQUE_PATH else ""
    return rf"{start}{re.escape(path)}(?![\w.-])"
