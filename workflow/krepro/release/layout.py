"""Defines the names of a release's files, and of the files in its tarballs."""

import posixpath
import re
from collections.abc import Iterable

from krepro.model import shard_layout
from krepro.model.shard_layout import STATEMENT_SUFFIX

SUMS = "SHA256SUMS"
TARBALL_SUFFIX = ".tar.zst"
SBOM_SUFFIX = ".cdx.json"
# The folder of a tarball that holds all its files. A file's *place* is its path below this folder.
CONTENT = posixpath.dirname(shard_layout.LOADER_ROOT) + "/"
# This also matches the architectures that only a later krepro knows.
ARCH = re.compile(r"gfx[0-9a-z]{1,12}")


def tarball_name(arch: str) -> str:
    """Return the file name of an architecture's tarball."""
    return arch + TARBALL_SUFFIX


def sbom_name(arch: str) -> str:
    """Return the file name of an architecture's SBOM."""
    return arch + SBOM_SUFFIX


def statement_name(arch: str) -> str:
    """Return the file name of an architecture's statement."""
    return arch + STATEMENT_SUFFIX


def file_names(arches: Iterable[str]) -> set[str]:
    """Return the names of all files that belong to these architectures."""
    return {name(arch) for arch in arches for name in (tarball_name, sbom_name, statement_name)}


def arch_of(name: str) -> str | None:
    """Return the architecture that a file name belongs to, or None if a release has no such file."""
    arch = name.partition(".")[0]
    return arch if ARCH.fullmatch(arch) and name in file_names([arch]) else None
