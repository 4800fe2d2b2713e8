"""The temporary folder that serves as HOME and TMPDIR for a group's compiles.

The files that one object leaves there must not reach the next object. Otherwise a builder that
caches a parsed table there would read the table only for the first object, and the table would be
missing from the inputs of all others.
"""

import os
import shutil
import tempfile
from pathlib import Path


class TemporaryHome:
    """Creates the folder, points HOME and TMPDIR at it, and resets it between objects."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        os.environ.update(HOME=str(folder), TMPDIR=str(folder))
        tempfile.tempdir = None
        self._folder = folder
        self._baseline: set[Path] = set()

    def mark_baseline(self) -> None:
        """Keep the folder's present entries, which the import created, for every object."""
        self._baseline = self._list_paths()

    def reset(self) -> None:
        """Delete everything that was created after `mark_baseline`."""
        for path in sorted(self._list_paths() - self._baseline):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)

    def has_files(self) -> bool:
        """Return whether the folder holds any file, at any depth."""
        return any(files for _, _, files in os.walk(self._folder))

    def _list_paths(self) -> set[Path]:
        paths: set[Path] = set()
        for parent, folders, files in os.walk(self._folder):
            paths.update(Path(parent, name) for name in (*folders, *files))
        return paths
