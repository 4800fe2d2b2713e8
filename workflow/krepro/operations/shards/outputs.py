"""What the writing stages share: verified input, and an output folder that is theirs to change."""

from pathlib import Path

from krepro.errors import CheckFailedError, KreproError
from krepro.model.folder import Folder
from krepro.model.record import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.verify.data import read_object
from krepro.storage.files import read_if_present

OWNER = b"written by krepro\n"


def verified_bytes(workspace: Workspace, folder: Folder, built: BuiltObject) -> bytes:
    """The bytes that get shipped are the ones that were hashed: no second read comes between."""
    content = read_object(workspace, folder, built)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{built.file}: changed while it was read; run it again"
        )
    return content


def require_owned(folder: Path, stamp: str) -> None:
    """A stage removes stale files, so it must not be aimed at a folder of someone else's."""
    is_ours = (read_if_present(folder / stamp) or b"").startswith(OWNER)
    if not is_ours and folder.exists() and any(folder.iterdir()):
        raise KreproError(
            f"{folder}: holds files that krepro did not write; give --out an empty folder"
        )


def shown(workspace: Workspace, path: Path) -> str:
    """A path as findings give it: from the workspace's root, if it lies inside."""
    return (
        path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path
    ).as_posix()
