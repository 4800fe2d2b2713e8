"""The folder that a stage writes into, and the ledger of the files that it has written there.

A ledger lists paths with their digests, in the format of `sha256sum`. A stage's default folder has
its ledger beside it under `build/`, because dvc.lock records the stamp, which must never change.
In a user's folder, the ledger follows the text of the stamp.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.model import shard_layout
from krepro.model.workspace import Workspace
from krepro.shards.outputs import is_stamp
from krepro.storage.files import content_with_text, read_if_present, write_atomically

DESCRIPTORS_STAMP = ".krepro"  # upstream's packer skips dot files

# Maps a path, relative to the output folder, to the digests that krepro has written there.
# A path has several digests only after an interrupted run.
Ledger = Mapping[str, list[str]]


@dataclass(frozen=True)
class OutputFolder:
    """A stage's output folder, with the locations of its stamp and its ledger."""

    root: Path
    stamp: Path
    ledger_file: Path
    # True for the stage's own folder under `build/`. Any other folder belongs to the user, and so
    # does a folder that a link under `build/` leads to.
    is_default: bool


def descriptors_output(workspace: Workspace, root: Path) -> OutputFolder:
    """Return the output folder of `krepro descriptors` that is at `root`."""
    stamp = root / DESCRIPTORS_STAMP
    if _is_at(workspace, root, shard_layout.DESCRIPTORS):
        return OutputFolder(root, stamp, workspace.build / "descriptors.sha256", is_default=True)
    return OutputFolder(root, stamp, ledger_file=stamp, is_default=False)


def shards_output(workspace: Workspace, root: Path) -> OutputFolder:
    """Return the output folder of `krepro pack` whose loader root is `root`."""
    stamp = root / shard_layout.STAMP
    if _is_at(workspace, root, f"{shard_layout.INSTALL}/{shard_layout.LOADER_ROOT}"):
        return OutputFolder(root, stamp, workspace.build / "install.sha256", is_default=True)
    return OutputFolder(root, stamp, ledger_file=stamp, is_default=False)


def _is_at(workspace: Workspace, folder: Path, default_path: str) -> bool:
    """Return whether `folder` is `default_path`, with no link below `build/` on the way."""
    return folder.resolve() == workspace.build.resolve() / default_path.removeprefix("build/")


def require_usable(output: OutputFolder) -> None:
    """Refuse a user's folder unless it is empty or krepro has written into it before."""
    if output.is_default or is_stamp(output.stamp):
        return
    if output.root.exists() and any(output.root.iterdir()):
        raise KreproError(
            f"{output.root.resolve()}: holds files that krepro did not write; "
            "give --out an empty folder"
        )


def read_ledger(output: OutputFolder) -> Ledger:
    """Return the folder's ledger, which is empty if it has none."""
    return sha256sums.read_merged(read_if_present(output.ledger_file) or b"")


def extend_ledger(output: OutputFolder, digests: Mapping[str, str]) -> None:
    """Add files to the ledger, and keep all that it lists already."""
    lines = sha256sums.write(digests).decode()
    write_atomically(output.ledger_file, content_with_text(output.ledger_file, lines))


def finish_output(output: OutputFolder, stamp_text: bytes, digests: Mapping[str, str]) -> None:
    """Write the final stamp, and a ledger that lists exactly `digests`."""
    listing = sha256sums.write(digests)
    if output.is_default:
        contents = {output.ledger_file: listing, output.stamp: stamp_text}
    else:
        contents = {output.stamp: stamp_text + listing}
    for path, content in contents.items():
        if read_if_present(path) != content:
            write_atomically(path, content)
