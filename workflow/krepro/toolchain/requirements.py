"""Read a toolchain's requirements: a pip file with a version and a hash for every package.

The setting `toolchain.lock` names the file.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import source_digest
from krepro.errors import KreproError
from krepro.formats.text import decode, has_conflict_markers
from krepro.model.old_formats import old_text_as_utf8
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS

_REQUIREMENT = re.compile(
    r"([A-Za-z0-9][\w.-]*)(?:\[[\w,. -]*\])?==([\w.+!-]+)\s.*--hash=sha256:.*"
)
_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index", "--only-binary")


@dataclass(frozen=True)
class Requirements:
    """A requirements file, with the version of each package in it."""

    path: str  # relative to the workspace
    text: str
    sha256: str
    versions: dict[str, str]  # by the normalised name of the package
    folder: Path  # the folder from which a relative `--find-links` starts


def read(workspace: Workspace, path: str) -> Requirements:
    """Read and validate the requirements file at a path in the workspace."""
    content = workspace.read(path)
    if content is None:
        raise KreproError(
            f"{path}: the toolchain's requirements file does not exist; correct "
            "`toolchain.lock`, or write it from a .in file beside it with `krepro toolchain lock`"
        )
    if has_conflict_markers(content):
        raise KreproError(f"{path}: holds merge conflict markers; resolve them")
    if not workspace.is_current:
        content = old_text_as_utf8(content)
    text = decode(content, path)
    folder = (workspace.home / path).parent
    return Requirements(path, text, source_digest(text.encode()), versions_in(text, path), folder)


def normalised_name(package: str) -> str:
    """Return a package's name in the one spelling by which pip compares names."""
    return re.sub(r"[-_.]+", "-", package).lower()


def versions_in(text: str, path: str) -> dict[str, str]:
    """Return the version of each package in a requirements file, by its normalised name.

    Raises KreproError for a package that has no exact version or no hash, or that a producer
    refuses. `path` names the file for the message.
    """
    versions = {}
    for line in text.replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line or line.startswith(_OPTIONS):
            continue
        match = _REQUIREMENT.fullmatch(line)
        if match is None:
            raise KreproError(
                f"{path}: {line.split()[0][:60]!r} lacks `==` or a hash; "
                "write the file with `krepro toolchain lock`"
            )
        name = normalised_name(match[1])
        for producer in PRODUCERS.values():
            if name in producer.refused_packages:
                raise KreproError(f"{path}: `{name}` {producer.refused_packages[name]}")
        versions[name] = match[2]
    return versions
