"""A toolchain's lock: a pip requirements file with a hash for every package."""

import re
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import source_digest
from krepro.errors import KreproError
from krepro.formats.text import decode, has_conflict_markers
from krepro.model.workspace import Workspace

_REQUIREMENT = re.compile(
    r"([A-Za-z0-9][\w.-]*)(?:\[[\w,. -]*\])?==([\w.+!-]+)\s.*--hash=sha256:.*"
)
_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index", "--only-binary")
_COMPILERS = ("flydsl", "ziglang")


@dataclass(frozen=True)
class ToolchainLock:
    path: str
    text: str
    sha256: str
    packages: dict[str, str]

    def identity(self) -> Json:
        """That of the lock, not of a wheel: each Python picks other wheels, for the same bytes."""
        compilers = {name: self.packages[name] for name in _COMPILERS if name in self.packages}
        return {"lock": self.path, "sha256": self.sha256, "packages": compilers}


def read(workspace: Workspace, path: str) -> ToolchainLock:
    content = workspace.read(path)
    if content is None:
        raise KreproError(f"{path}: the toolchain lock does not exist; correct `toolchain.lock`")
    if has_conflict_markers(content):
        raise KreproError(f"{path}: holds merge conflict markers; resolve them")
    text = decode(content)
    packages = {}
    for line in text.replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line or line.startswith(_OPTIONS):
            continue
        found = _REQUIREMENT.fullmatch(line)
        if found is None:
            raise KreproError(
                f"{path}: {line.split()[0][:60]!r} is not pinned with `==` and a hash; "
                "write the lock with `uv pip compile --generate-hashes`"
            )
        name = re.sub(r"[-_.]+", "-", found[1]).lower()
        if name in ("rocke", "rocke-library"):
            raise KreproError(
                f"{path}: `{name}` on a package index is not AMD's rocKE; "
                "remove it, and pin a checkout under `toolchain.rocke`"
            )
        packages[name] = found[2]
    return ToolchainLock(path, text, source_digest(text.encode()), packages)
