"""Write the C header of every op. They follow from the locks, so host code builds with no data."""

from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.c_headers.header import FIRST_LINE, header
from krepro.descriptors.describe import describe
from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present, write_atomically

_LEDGER = ".krepro-headers"  # the digest of each that was written


def write_headers(workspace: Workspace, out: Path) -> list[Path]:
    """One that is current is left alone, so that nothing is compiled again for it."""
    built = [folder for folder in workspace.folders() if workspace.read(folder.lock) is not None]
    headers = {f"{each.stem}.h": header(each) for each in describe(workspace, built)}
    for name in headers:
        if (out / name).exists() and not _is_ours(out / name):
            raise KreproError(f"{out / name}: is not krepro's; give --out another folder")
    written = sha256sums.read_merged(read_if_present(out / _LEDGER) or b"")
    for name in written.keys() - headers.keys():
        if sha256(read_if_present(out / name) or b"") in written[name]:
            (out / name).unlink()
    for name, content in headers.items():
        if read_if_present(out / name) != content:
            write_atomically(out / name, content)
    digests = {name: sha256(content) for name, content in headers.items()}
    write_atomically(out / _LEDGER, sha256sums.write(digests))
    return [out / name for name in headers]


def _is_ours(path: Path) -> bool:
    return (read_if_present(path) or b"").startswith(FIRST_LINE.encode())
