"""Locate and verify a toolchain's libraries.

A library is a file or folder that does not come from a wheel, so its digest identifies it.
"""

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
from krepro.toolchain.environment import toolchains_folder
from krepro.toolchain.server import library_path_variable

_LDD_LINE = re.compile(r"^\s*(\S+) => (/.*) \(0x", re.MULTILINE)
_LLVM_PREFIXES = ("libLLVM", "libclang", "liblld")


def locate(root: Path, library: LibrarySetting) -> Path:
    """Return a library's path, with variables and `~` expanded. A relative path starts at `root`."""
    if library.path is None:
        return installed_folder(library.sha256)
    return root / os.path.expanduser(os.path.expandvars(library.path))


def installed_folder(digest: str) -> Path:
    """Return the folder of a library that krepro installs from packages."""
    return toolchains_folder() / f"library-{digest[:16]}"


def is_intact(digest: str) -> bool:
    """Return whether krepro has installed the library with this digest, and nothing has changed it."""
    folder = installed_folder(digest)
    return folder.is_dir() and digest_of_path(folder) == digest


def digest_of_path(path: Path) -> str:
    """Return a library's digest.

    For a folder, that is the digest of a `sha256sum` list of its files. For a file, it is the file's
    own digest, but a shared library such as comgr is listed with the parts of LLVM that it loads.
    """
    if not path.exists():
        raise KreproError(f"{path}: does not exist")
    return _digest_of_file_library(path) if path.is_file() else _digest_of_folder_library(path)


def shared_libraries_of(program: Path) -> dict[str, str]:
    """Return the path of each shared library that an ELF file would load, by its name."""
    with program.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return {}
    environment = {"PATH": os.defpath, **library_path_variable()}
    process = subprocess.run(["ldd", program.absolute()], env=environment, capture_output=True)
    return dict(_LDD_LINE.findall(os.fsdecode(process.stdout)))


def paths_needed_for(library: Path) -> set[str]:
    """Return the folders and files that a compile must be able to read to use a library."""
    if library.is_file():
        return {str(library), *shared_libraries_of(library).values()}
    roots: set[str] = set()
    files_of_library(str(library), roots)
    return roots


def require(key: str, path: Path, digest: str, *, accepts_old_digest: bool) -> None:
    """Raise KreproError if the library `toolchain.<key>` is missing or does not have `digest`.

    With `accepts_old_digest`, `digest` may also be the one that krepro 0.1.0 computed.
    """
    if not path.exists():
        raise KreproError(f"{path}: does not exist; correct toolchain.{key}.path")
    actual = digest_of_path(path)
    if actual == digest:
        return
    if old_formats.old_library_digest(path) != digest:
        raise KreproError(
            f"{path}: has the digest {actual}, but toolchain.{key} gives {digest}; "
            "restore it, or change that sha256"
        )
    if not accepts_old_digest:
        raise KreproError(
            f"{path}: toolchain.{key} has a digest from krepro 0.1.0, which left out linked folders, "
            f"line endings and the LLVM that a library loads; change that sha256 to {actual}"
        )


def _digest_of_file_library(path: Path) -> str:
    loaded = shared_libraries_of(path).items()
    llvm = {name: _hash_file(file) for name, file in loaded if name.startswith(_LLVM_PREFIXES)}
    if not llvm:
        return _hash_file(path)
    return sha256(sha256sums.write({".": _hash_file(path)} | llvm))


def _digest_of_folder_library(path: Path) -> str:
    digests = {}
    for file in files_of_library(str(path)):
        if file.loop is None:
            digests[file.name] = _hash_file(file.real_path)
        else:
            # A link back to a parent folder counts by the name of that folder.
            digests[f"{file.name}/"] = sha256(os.fsencode(file.loop))
    return sha256(sha256sums.write(digests))


def _hash_file(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
