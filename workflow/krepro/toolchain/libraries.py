"""Libraries that no wheel holds, and that are therefore known by the digest of their bytes."""

import hashlib
import os
from pathlib import Path

from krepro.common.digests import covered_parts, sha256, source_digest
from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.model.toolchain import LibrarySetting
from krepro.storage.files import list_files, read_if_present

_VOLATILE = {"__pycache__", ".git"}


def locate(root: Path, library: LibrarySetting) -> Path:
    return root / os.path.expanduser(os.path.expandvars(library.path))


def digest_of_path(path: Path) -> str:
    """Of a file: its SHA-256. Of a folder: that of a `sha256sum` list of its files."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if not path.is_dir():
        raise KreproError(f"{path}: does not exist")
    digests = {}
    for part in covered_parts(str(path)):
        prefix = f"{part}/".removeprefix(f"{path}/")
        for name, entry in list_files(part, prefix).items():
            if _VOLATILE.isdisjoint(name.split("/")):
                digests[name] = source_digest(read_if_present(entry.path) or b"")
    return sha256(sha256sums.write(digests))


def require(key: str, path: Path, digest: str) -> None:
    if not path.exists():
        raise KreproError(f"{path}: does not exist; correct toolchain.{key}.path")
    found = digest_of_path(path)
    if found != digest:
        raise KreproError(
            f"{path}: has the digest {found}, but toolchain.{key} gives {digest}; "
            "restore it, or change that sha256"
        )
