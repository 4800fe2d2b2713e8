"""Make Python 3.12's `Path.glob` look at what that of 3.11 and 3.13 does, so that locks agree.

For the plain `tiles` in `tiles/*.cfg` it lists the whole folder, where the others ask for that name.
"""

import os
import pathlib
import sys
from collections.abc import Iterator
from typing import Any


def align_glob() -> None:
    if sys.version_info[:2] != (3, 12):
        return
    private: Any = pathlib
    wildcard_selector = private._WildcardSelector

    class NameSelector(private._Selector):  # type: ignore[misc]
        def __init__(self, name: str, *rest: Any) -> None:
            super().__init__(*rest)
            self._name = name

        def _select_from(self, parent: pathlib.Path, scandir: Any) -> Iterator[pathlib.Path]:
            path = parent / self._name
            if path.is_dir() if self.dironly else os.path.lexists(path):
                yield from self.successor._select_from(path, scandir)

    def selector(pattern: str, parts: Any, flavour: Any, case_sensitive: bool | None) -> Any:
        is_plain = case_sensitive is not False and not {*"*?["} & {*pattern}
        kind = NameSelector if is_plain else wildcard_selector
        return kind(pattern, parts, flavour, case_sensitive)

    private._WildcardSelector = selector
