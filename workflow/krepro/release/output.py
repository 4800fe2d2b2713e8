"""Write a release's folder so that it appears whole or not at all, and replaces no file."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from krepro.errors import KreproError
from krepro.release import layout


def require_unused(out: Path, flag: str = "--out") -> None:
    """Raise KreproError unless the path that a flag gave is free, or is an empty folder."""
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise _taken(out, flag)


@contextlib.contextmanager
def staging_folder(out: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files become those of `out` if the context ends without an error."""
    require_unused(out)
    # An existing folder is kept, since it may be a mount point or a shell's current folder.
    exists = out.exists()
    parent = out if exists else out.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".krepro-partial-", dir=parent) as top:
        staging = Path(top, "release")
        staging.mkdir()
        yield staging
        if not exists:
            require_unused(out)
            staging.rename(out)
        elif os.listdir(out) == [Path(top).name]:
            _move_files(staging, out)
        else:
            raise _taken(out)


def _move_files(staging: Path, out: Path) -> None:
    """Move all files or none. The list of digests goes last, so a folder that has it is whole."""
    names = sorted(os.listdir(staging), key=lambda name: name == layout.SUMS)
    with contextlib.ExitStack() as undo:
        for name in names:
            undo.callback((out / name).unlink, missing_ok=True)
            (staging / name).rename(out / name)
        undo.pop_all()


def _taken(out: Path, flag: str = "--out") -> KreproError:
    return KreproError(f"{out}: exists, and is not an empty folder; give {flag} a new folder")
