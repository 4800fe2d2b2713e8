"""Check that each toolchain's requirements file follows from the `.in` file beside it."""

import posixpath
import re
from collections.abc import Iterator

from krepro.errors import KreproError
from krepro.formats.text import decode
from krepro.model.finding import Code, Finding, warning
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.toolchain import requirements
from krepro.toolchain.setup import requirement_files

# A package with no version or an exact one. This check must raise no false alarm, so it leaves
# ranges, markers, files and options to uv.
_SIMPLE_REQUIREMENT = re.compile(
    r"""(?mx) ^[ \t]* (?!\S*\.(?:whl|zip|tar|tgz)\b) (\w[\w.-]*) (?:\[[\w,.\ -]*\])? [ \t]*
    (?: == [ \t]* ([\w.+!-]+) )? [ \t]* (?:\#.*)? $"""
)


def check_toolchain_locks(workspace: Workspace) -> Iterator[Finding]:
    """Yield a warning for each `.in` file that was edited without `krepro toolchain lock`.

    It is no error, since the objects are still those of the requirements file that their locks name.
    """
    for path in requirement_files(workspace):
        source = f"{posixpath.splitext(path)[0]}.in"
        try:
            text = decode(workspace.read(source) or b"", source)
            locked = requirements.read(workspace, path).versions if text else {}
        except (KreproError, OSError):
            continue  # the commands that need such a file report it, and the others must go on
        for name, wanted in _SIMPLE_REQUIREMENT.findall(text.replace("\\\n", " ")):
            version = locked.get(requirements.normalised_name(name))
            if version is None or (
                wanted and _release_numbers(version) != _release_numbers(wanted)
            ):
                asked = f"{name} {wanted}".strip()
                message = (
                    f"asks for {asked}, but {path} has {version or 'no such package'}; "
                    "the edit takes effect only after `krepro toolchain lock`"
                )
                install = command("krepro", "toolchain", "install")
                repair = command("krepro", "toolchain", "lock", source, then=install)
                yield warning(Code.TOOLCHAIN_NOT_LOCKED, source, message, repair)


def _release_numbers(version: str) -> list[int]:
    """Return the numbers of a version's release, such as [2, 9] for `2.9.0rc1+cpu`.

    The rest of a version has many spellings, and comparing those could raise a false alarm.
    """
    release = re.match(r"[vV]?(?:\d+!)?([\d.]*)", version)
    numbers = [int(part) for part in release[1].split(".") if part] if release else []
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers
