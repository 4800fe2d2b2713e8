"""Make `Path.glob` access the same paths on Python 3.12 as on 3.11 and 3.13, so that locks agree.

To match the literal `tiles` in `tiles/*.cfg`, Python 3.12 lists the whole parent folder. The other
versions look up that one name.
"""

import os
import pathlib
import sys
from collections.abc import Iterator
from typing import Any


def patch_glob() -> None:
    """Make `pathlib` look up the literal parts of a pattern by name, if this is Python 3.12."""
    if sys.version_info[:2] != (3, 12):
        return
    internals: Any = pathlib
    wildcard_selector = internals._WildcardSelector

    class NameSelector(internals._Selector):  # type: ignore[misc]
        """Matches a part of a pattern that has no wildcard."""

        def __init__(self, name: str, *rest: Any) -> None:
            super().__init__(*rest)
            self._name = name

        def _select_from(self, parent: pathlib.Path, scandir: Any) -> Iterator[pathlib.Path]:
            path = parent / self._name
            is_match = path.is_dir() if self.dironly else os.path.lexists(path)
            if is_match:
                yield from self.successor._select_from(path, scandir)

    def selector(pattern: str, parts: Any, flavour: Any, case_sensitive: bool | None) -> Any:
        has_wildcard = any(character in pattern for character in "*?[")
        needs_listing = has_wildcard or case_sensitive is False
        selector_class = wildcard_selector if needs_listing else NameSelector
        return selector_class(pattern, parts, flavour, case_sensitive)

    internals._WildcardSelector = selector
