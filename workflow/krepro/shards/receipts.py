"""Receipts, which record what krepro has installed into a shard that other packers may share."""

import os
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.storage.files import list_files, read_if_present

VERSION = 1
_PREFIX = ".krepro-"
_SUFFIX = ".receipt"  # the loader would warn about an unknown `.json` file


@dataclass(frozen=True)
class InstalledFile:
    """One installed file. The field names are keys of the receipt."""

    place: str  # where it is installed, relative to `arch_content`
    sha256: str
    is_shared: bool  # another packer had put the same bytes there, so krepro never removes it


@dataclass(frozen=True)
class Receipt:
    """A record of what one workspace has installed into one shard."""

    workspace: str | None  # the repository's first commit and the path in it, if git can tell
    ops: tuple[str, ...]
    files: dict[str, InstalledFile]  # by path in the packed shard

    def to_bytes(self) -> bytes:
        """Return the content of the receipt's file."""
        files = {path: vars(file) for path, file in sorted(self.files.items())}
        head = {"receipt_version": VERSION, "workspace": self.workspace, "ops": self.ops}
        return json_text.outline(head | {"files": files}, depth=2)


def receipt_file_name(archive: str) -> str:
    """Return the name of the receipt of a workspace whose `pack.archive` is `archive`.

    Workspaces that share a loader root must name their archives differently, so this name is unique.
    """
    return f"{_PREFIX}{archive}{_SUFFIX}"


def is_receipt(path: str) -> bool:
    """Return whether a path, relative to its shard, is that of a receipt."""
    return path.startswith(_PREFIX) and path.endswith(_SUFFIX)


def find_receipts(shard: Path) -> list[Path]:
    """Return the receipts of all workspaces in a shard."""
    return sorted(shard.glob(receipt_file_name("*")))


def read(path: Path) -> Receipt:
    """Read a receipt, and refuse it if it is damaged, of a newer format or lists an unsafe path."""
    try:
        document = json_text.read_object(read_if_present(path) or b"")
        version = member(document, "receipt_version", int)
        if version > VERSION:
            raise NewerFormatError(str(path), version, VERSION)
        files = {}
        for name, item in member(document, "files", dict).items():
            files[name] = InstalledFile(
                member(item, "place", str),
                member(item, "sha256", str),
                member(item, "is_shared", bool),
            )
            if not (stays_inside(name) and stays_inside(files[name].place)):
                raise FormatError("lists a path that leaves its folder")
        ops = tuple(map(str, member(document, "ops", list)))
        return Receipt(member(document, "workspace", str | None), ops, files)
    except FormatError as error:
        raise FormatError(
            f"{path}: {error}; delete it with the files that it lists, and install again"
        ) from None


def shard_files(shard: Path) -> dict[str, Path]:
    """Return the location of each of a shard's files, except its receipts.

    That includes the files that a receipt lists outside the loader root.
    """
    if shard.is_symlink():
        return {}
    files = {path: Path(entry) for path, entry in list_files(shard).items() if not is_receipt(path)}
    for receipt in find_receipts(shard):
        files = listed_files(receipt) | files
    return dict(sorted(files.items()))


def own_files(shard: Path, archive: str) -> dict[str, Path]:
    """Return the files that a workspace's receipt lists, or all files if it left no receipt."""
    receipt = shard / receipt_file_name(archive)
    return listed_files(receipt) if receipt.exists() else shard_files(shard)


def listed_files(receipt: Path) -> dict[str, Path]:
    """Return the location of each file that a receipt lists and that still exists."""
    arch_content = receipt.parents[2]
    files = {path: arch_content / file.place for path, file in read(receipt).files.items()}
    return {path: file for path, file in files.items() if os.path.lexists(file)}
