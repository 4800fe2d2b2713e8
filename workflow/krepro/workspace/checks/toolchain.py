"""Check that each toolchain's requirements file follows from the `.in` file beside it."""

import posixpath
import re
from collections.abc import Iterator

from krepro.formats.text import decode
from krepro.model.finding import Code, Finding, warning
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.toolchain import requirements
from krepro.toolchain.setup import requirement_files

# A package with no version or an exact one. Ranges, markers and options are left to uv.
_SIMPLE_REQUIREMENT = re.compile(
    r"(?m)^[ \t]*(\w[\w.-]*)(?:\[.*?\])?[ \t]*(?:==[ \t]*([\w.+!-]+))?[ \t]*(?:#.*)?$"
)


def check_toolchain_locks(workspace: Workspace) -> Iterator[Finding]:
    """Yield a warning for each `.in` file that was edited without `krepro toolchain lock`.

    It is no error, since the objects are still those of the requirements file that their locks name.
    """
    for path in requirement_files(workspace):
        source = f"{posixpath.splitext(path)[0]}.in"
        content = workspace.read(source)
        if content is None or workspace.read(path) is None:
            continue
        locked = requirements.read(workspace, path).versions
        for name, wanted in _SIMPLE_REQUIREMENT.findall(decode(content, source)):
            version = locked.get(requirements.normalised_name(name))
            if version is None or (wanted and not _satisfies(version, wanted)):
                asked = f"{name} {wanted}".strip()
                message = (
                    f"asks for {asked}, but {path} has {version or 'no such package'}; "
                    "the edit takes effect only after `krepro toolchain lock`"
                )
                install = command("krepro", "toolchain", "install")
                repair = command("krepro", "toolchain", "lock", source, then=install)
                yield warning(Code.TOOLCHAIN_NOT_LOCKED, source, message, repair)


def _satisfies(version: str, wanted: str) -> bool:
    """Return whether a version matches `==wanted`, which ignores trailing zeros and a local label."""
    if "+" not in wanted:
        version = version.partition("+")[0]
    trailing_zeros = re.compile(r"(\.0)+$")
    return trailing_zeros.sub("", version) == trailing_zeros.sub("", wanted)
