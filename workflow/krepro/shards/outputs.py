"""Helpers that the stages share: the text of their stamps, verified reads, and paths for messages."""

from pathlib import Path

from krepro.descriptors.base import Stored
from krepro.errors import CheckFailedError
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present
from krepro.workspace.stored_objects import read_from_folder

# Every stamp starts with STAMP_TEXT. The stamp of the shards then says whether packing has finished.
STAMP_TEXT = b"written by krepro\n"
COMPLETE_STAMP = STAMP_TEXT + b"complete\n"
UNFINISHED_STAMP = STAMP_TEXT + b"under way\n"


def is_stamp(path: Path) -> bool:
    """Return whether the file is a stamp that one of krepro's stages wrote."""
    return (read_if_present(path) or b"").startswith(STAMP_TEXT)


def read_verified_object(workspace: Workspace, stored: Stored) -> bytes:
    """Read an object, and check it against the digest in its lock.

    The file is read only once, so the bytes that ship are the bytes that were hashed.
    """
    folder = stored.folder
    built = stored.built
    content = read_from_folder(workspace, folder, built.file, built.sha256)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{built.file}: changed while it was being read; run the command again"
        )
    return content


def display_path(workspace: Workspace, path: Path) -> str:
    """Return a path as messages show it: relative to the workspace's root, if it is below that."""
    if path.is_relative_to(workspace.root):
        return path.relative_to(workspace.root).as_posix()
    return path.as_posix()
