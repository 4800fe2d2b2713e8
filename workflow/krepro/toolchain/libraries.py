"""Libraries that no wheel holds, and that are therefore known by the digest of their bytes."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.libraries import files_of_library
from krepro.errors import KreproError
from krepro.formats import sha256sums
from krepro.model import old_formats
from krepro.model.toolchain import LibrarySetting
from krepro.toolchain.server import library_path

_DEPENDENCY = re.compile(r"^\s*(\S+) => (/.*) \(0x", re.MULTILINE)  # a line of ldd's
_PARTS_OF_LLVM = ("libLLVM", "libclang", "liblld")


def locate(root: Path, library: LibrarySetting) -> Path:
    return root / os.path.expanduser(os.path.expandvars(library.path))


def digest_of_path(path: Path) -> str:
    """Return the digest of a `sha256sum` list of a library's files, or that of its only file.

    A shared library such as comgr counts together with the parts of LLVM that it loads.
    """
    if not path.exists():
        raise KreproError(f"{path}: does not exist")
    if path.is_file():
        loaded = shared_libraries_of(path).items()
        llvm = {name: _sha256(file) for name, file in loaded if name.startswith(_PARTS_OF_LLVM)}
        return sha256(sha256sums.write({".": _sha256(path)} | llvm)) if llvm else _sha256(path)
    digests = {}
    for file in files_of_library(str(path)):
        if file.loop is None:
            digests[file.name] = _sha256(file.real_path)
        else:
            digests[f"{file.name}/"] = sha256(os.fsencode(file.loop))
    return sha256(sha256sums.write(digests))


def shared_libraries_of(program: Path) -> dict[str, str]:
    """Return the path of each shared library that an ELF file would load, by its name."""
    with program.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return {}
    environment = {"PATH": os.defpath, **library_path()}
    done = subprocess.run(["ldd", program.absolute()], env=environment, capture_output=True)
    return dict(_DEPENDENCY.findall(os.fsdecode(done.stdout)))


def places_of(library: Path) -> set[str]:
    """Return the folders and files that a compile reads in using a library."""
    if library.is_file():
        return {str(library), *shared_libraries_of(library).values()}
    roots: set[str] = set()
    files_of_library(str(library), roots)
    return roots


def require(key: str, path: Path, digest: str, *, takes_the_old_digest: bool) -> None:
    """Refuse a library that is missing or changed."""
    if not path.exists():
        raise KreproError(f"{path}: does not exist; correct toolchain.{key}.path")
    found = digest_of_path(path)
    if found == digest:
        return
    if old_formats.old_library_digest(path) != digest:
        raise KreproError(
            f"{path}: has the digest {found}, but toolchain.{key} gives {digest}; "
            "restore it, or change that sha256"
        )
    if not takes_the_old_digest:
        raise KreproError(
            f"{path}: toolchain.{key} has a digest from krepro 0.1.0, which left out linked folders, "
            f"line endings and the LLVM that a library loads; change that sha256 to {found}"
        )


def _sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
