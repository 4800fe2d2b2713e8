"""The home and temporary folder of an op's compiles.

What one object leaves there must not reach the next. A builder that keeps a parsed table would
otherwise read the table for the first object only, and it would be an input of no other.
"""

import os
import shutil
import tempfile
from pathlib import Path


class Home:
    """Sets HOME and TMPDIR, and empties that folder between objects."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        os.environ.update(HOME=str(folder), TMPDIR=str(folder))
        tempfile.tempdir = None
        self._folder = folder
        self._kept: set[Path] = set()

    def remember(self) -> None:
        """What importing the source put here stays for every object."""
        self._kept = self._paths()

    def restore(self) -> None:
        for path in sorted(self._paths() - self._kept):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)

    def holds_files(self) -> bool:
        return any(files for _, _, files in os.walk(self._folder))

    def _paths(self) -> set[Path]:
        return {
            Path(parent, name)
            for parent, folders, files in os.walk(self._folder)
            for name in (*folders, *files)
        }
