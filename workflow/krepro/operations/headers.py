"""Write the C header of every op. They follow from the locks, so host code builds with no data."""

from pathlib import Path

from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.operations.descriptions.describe import describe
from krepro.operations.descriptions.header import FIRST_LINE, header
from krepro.storage.files import read_if_present, write_atomically


def write_headers(workspace: Workspace, out: Path) -> list[Path]:
    """One that is current is left alone, so that nothing is compiled again for it."""
    built = [folder for folder in workspace.folders() if workspace.read(folder.lock) is not None]
    headers = {out / f"{each.stem}.h": header(each) for each in describe(workspace, built)}
    for path in headers:
        if path.exists() and not _is_ours(path):
            raise KreproError(f"{path}: is not krepro's; give --out another folder")
    for path in out.glob("*.h"):
        if path not in headers and _is_ours(path):
            path.unlink()
    for path, content in headers.items():
        if read_if_present(path) != content:
            write_atomically(path, content)
    return list(headers)


def _is_ours(path: Path) -> bool:
    return (read_if_present(path) or b"").startswith(FIRST_LINE.encode())
