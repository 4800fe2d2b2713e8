"""A toolchain's requirements: a pip file with a hash for every package. `toolchain.lock` names it."""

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
    """The file, and the version of each package in it."""

    path: str
    text: str
    sha256: str
    versions: dict[str, str]
    folder: Path  # that a relative `--find-links` starts from


def read(workspace: Workspace, path: str) -> Requirements:
    content = workspace.read(path)
    if content is None:
        raise KreproError(
            f"{path}: the toolchain's requirements file does not exist; correct "
            "`toolchain.lock`, or write it from a .in file beside it with `krepro toolchain lock`"
        )
    if has_conflict_markers(content):
        raise KreproError(f"{path}: holds merge conflict markers; resolve them")
    text = decode(content if workspace.is_current else old_text_as_utf8(content), path)
    folder = (workspace.home / path).parent
    return Requirements(path, text, source_digest(text.encode()), versions_in(text, path), folder)


def versions_in(text: str, path: str) -> dict[str, str]:
    versions = {}
    for line in text.replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line or line.startswith(_OPTIONS):
            continue
        found = _REQUIREMENT.fullmatch(line)
        if found is None:
            raise KreproError(
                f"{path}: {line.split()[0][:60]!r} lacks `==` or a hash; "
                "write the file with `krepro toolchain lock`"
            )
        name = re.sub(r"[-_.]+", "-", found[1]).lower()
        for producer in PRODUCERS.values():
            if name in producer.refused_packages:
                raise KreproError(f"{path}: `{name}` {producer.refused_packages[name]}")
        versions[name] = found[2]
    return versions
