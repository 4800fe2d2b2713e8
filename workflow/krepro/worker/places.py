"""Keep this machine's paths, and the values of `environment`, out of what gets recorded."""

import os
import re
from collections.abc import Iterable, Mapping

from krepro.worker.errors import BuildError

_SHORTEST_SECRET = 4
_SHORTEST_UNIQUE_PATH = 8  # a shorter one, such as /src, may be the middle of a relative path


def refuse_places_in(content: bytes, what: str, places: Iterable[str]) -> None:
    """Raise if the content names one of these folders. It would differ in another checkout."""
    for place in sorted(places, key=len, reverse=True):
        if os.fsencode(place) in content and re.search(os.fsencode(_pattern(place)), content):
            raise BuildError(
                f"{what} holds {place}, a path of this machine, so no other checkout would give the "
                "same; name files from the workspace's root, and do not compile `__file__` in"
            )


def scrubbed(text: str, places: Iterable[str], environment: Mapping[str, str]) -> str:
    """Return a message with paths from the workspace's root, and variables by their names."""
    root = os.getcwd()
    for place in sorted(places, key=len, reverse=True):
        if place == root:
            text = re.sub(_pattern(place), ".", text.replace(f"{root}/", ""))
        else:  # a folder of one process, below the scratch folder, has that process's id
            text = re.sub(_pattern(place) + r"(/\d+)?", "...", text)
    for name, value in environment.items():
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    return text


def _pattern(place: str) -> str:
    start = r"(?<![\w.-])" if len(place) < _SHORTEST_UNIQUE_PATH else ""
    return rf"{start}{re.escape(place)}(?![\w.-])"
