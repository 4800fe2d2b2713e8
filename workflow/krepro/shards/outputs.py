"""What the writing stages share: verified input, and how they name their files."""

from pathlib import Path

from krepro.descriptors.base import Stored
from krepro.errors import CheckFailedError
from krepro.model.workspace import Workspace
from krepro.workspace.stored_objects import in_its_folder

OWNER = b"written by krepro\n"
COMPLETE = OWNER + b"complete\n"


def is_complete(stamp: bytes | None) -> bool:
    return stamp is not None and stamp.startswith(COMPLETE)


def verified_bytes(workspace: Workspace, stored: Stored) -> bytes:
    """The bytes that get shipped are the ones that were hashed: no second read comes between."""
    folder = stored.folder
    built = stored.built
    content = in_its_folder(workspace, folder, built.file, built.sha256)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{built.file}: changed while it was read; run it again"
        )
    return content


def shown(workspace: Workspace, path: Path) -> str:
    """A path as findings give it: from the workspace's root, if it lies inside."""
    if path.is_relative_to(workspace.root):
        return path.relative_to(workspace.root).as_posix()
    return path.as_posix()
