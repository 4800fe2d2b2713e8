"""Libraries that come from outside the lock, and so are pinned by the digest of their bytes."""

import hashlib
import os
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import covered_parts, sha256, source_digest
from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.storage.files import list_files, read_if_present

_VOLATILE = {"__pycache__", ".git"}


def locate(root: Path, pin: Json) -> Path:
    """A pin's path differs between machines, so it may use `~` and `$VARIABLES`."""
    return root / os.path.expanduser(os.path.expandvars(str(pin["path"])))


def digest_of_path(path: Path) -> str:
    """Of a file: its SHA-256. Of a folder: that of a `sha256sum` list of its files."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not path.is_dir():
        raise KreproError(f"{path}: does not exist")
    parts = [f"{part}/".removeprefix(f"{path}/") for part in covered_parts(str(path))]
    digests = {
        name: source_digest(read_if_present(entry.path) or b"")
        for part in parts
        for name, entry in list_files(path / part, part).items()
        if not _VOLATILE & {*name.split("/")}
    }
    return sha256(sha256sums.write(digests))


def require(key: str, path: Path, pinned: str) -> None:
    if not path.exists():
        raise KreproError(f"{path}: does not exist; correct toolchain.{key}.path")
    found = digest_of_path(path)
    if found != pinned:
        raise KreproError(
            f"{path}: has the digest {found}, but toolchain.{key} pins {pinned}; "
            "restore it, or move the pin"
        )
