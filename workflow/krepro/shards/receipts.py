"""What krepro has installed into a shard. Other packers may have put files there too."""

import os
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.storage.files import list_files, read_if_present

VERSION = 1
_START = ".krepro-"
_END = ".receipt"  # the loader would warn of a `.json`


@dataclass(frozen=True)
class Installed:
    """One file of a shard."""

    place: str  # from `arch_content`
    sha256: str
    is_shared: bool  # another packer had put the same bytes there, so it stays when we go


@dataclass(frozen=True)
class Receipt:
    """One workspace's part of one installed shard."""

    workspace: str | None  # its repository's first commit and its place there, if git can tell
    ops: tuple[str, ...]
    files: dict[str, Installed]  # by path in the packed shard

    def to_bytes(self) -> bytes:
        files = {path: vars(each) for path, each in sorted(self.files.items())}
        head = {"receipt_version": VERSION, "workspace": self.workspace, "ops": self.ops}
        return json_text.outline(head | {"files": files}, depth=2)


def receipt_file_name(archive: str) -> str:
    """Workspaces that share a root must name their archives differently, so that tells them apart."""
    return f"{_START}{archive}{_END}"


def is_receipt(path: str) -> bool:
    return path.startswith(_START) and path.endswith(_END)


def paths_in(shard: Path) -> list[Path]:
    return sorted(shard.glob(receipt_file_name("*")))


def read(path: Path) -> Receipt:
    try:
        document = json_text.read_object(read_if_present(path) or b"")
        version = member(document, "receipt_version", int)
        if version > VERSION:
            raise NewerFormatError(str(path), version, VERSION)
        files = {}
        for name, item in member(document, "files", dict).items():
            files[name] = Installed(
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


def files_of(shard: Path) -> dict[str, Path]:
    """Where each file of a shard is, even one that was installed beside the loader's root."""
    places = {}
    if not shard.is_symlink():
        places = {
            path: Path(entry) for path, entry in list_files(shard).items() if not is_receipt(path)
        }
        for receipt in paths_in(shard):
            places = listed_files(receipt) | places
    return dict(sorted(places.items()))


def own_files(shard: Path, archive: str) -> dict[str, Path]:
    """Those of one workspace, if it has left a receipt there, and else all."""
    receipt = shard / receipt_file_name(archive)
    return listed_files(receipt) if receipt.exists() else files_of(shard)


def listed_files(receipt: Path) -> dict[str, Path]:
    """Those that still exist."""
    content = receipt.parents[2]
    places = {path: content / each.place for path, each in read(receipt).files.items()}
    return {path: place for path, place in places.items() if os.path.lexists(place)}
