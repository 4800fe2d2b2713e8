"""Write the C header of every op. Headers follow from the locks, so host code builds with no data."""

from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.c_headers.header import generate_header
from krepro.descriptors.describe import describe
from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.model.workspace import Workspace
from krepro.storage.files import content_with_text, read_if_present, write_atomically

_LEDGER = ".krepro-headers"  # lists the digest of each header that krepro wrote


def write_headers(workspace: Workspace, out: Path) -> list[Path]:
    """Bring the headers in `out` up to date, and return their paths.

    A current header is not touched, so that nothing is recompiled because of it. Only a header that
    the ledger lists with its digest is replaced or removed.
    """
    built = [folder for folder in workspace.folders() if workspace.read(folder.lock) is not None]
    headers = {f"{each.stem}.h": generate_header(each) for each in describe(workspace, built)}
    ledger_file = out / _LEDGER
    ledger = sha256sums.read_merged(read_if_present(ledger_file) or b"")
    unedited = {
        name for name in ledger if sha256(read_if_present(out / name) or b"") in ledger[name]
    }
    outdated = [name for name in headers if read_if_present(out / name) != headers[name]]
    for name in outdated:
        if (out / name).exists() and name not in unedited:
            raise KreproError(
                f"{out / name}: is not krepro's, or has been edited; "
                "move it away, or give --out another folder"
            )

    listing = sha256sums.write({name: sha256(content) for name, content in headers.items()})
    if outdated:
        # The ledger comes first, so that the next run knows these files if this one is interrupted.
        write_atomically(ledger_file, content_with_text(ledger_file, listing.decode()))
    for name in unedited - headers.keys():
        (out / name).unlink()
    for name in outdated:
        write_atomically(out / name, headers[name])
    write_atomically(ledger_file, listing)
    return [out / name for name in headers]
