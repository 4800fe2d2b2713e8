"""Write a toolchain's requirements from the short list of packages in its `.in` file."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from krepro.errors import KreproError
from krepro.formats import urls
from krepro.formats.text import decode
from krepro.storage.files import read_if_present

# Those of pip's options that say where packages come from, by each of their spellings.
_OPTIONS = {"-i": "--index-url", "-f": "--find-links"}
_OPTIONS |= {name: name for name in (*_OPTIONS.values(), "--extra-index-url", "--no-index")}
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")
_FLAGS = [
    *"--quiet --generate-hashes --no-header --no-annotate --only-binary :all:".split(),
    # The oldest Python that krepro takes, on the one platform that the compilers have wheels for.
    *"--python-version 3.11 --python-platform x86_64-manylinux_2_39".split(),
    *"--index-strategy unsafe-best-match".split(),  # as pip will choose, when it installs them
]


def locked(wanted: Path, present: Path, shown: str) -> bytes:
    """A version that `present` has stays, if it still fits.

    Only the file's own options are carried over, and never an index that this machine is set to.
    """
    text = decode(read_if_present(wanted) or b"", shown)
    _require_no_credentials(text, shown)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "requirements.txt")
        output.write_text(_versions_in(decode(read_if_present(present) or b"", present.name)))
        done = subprocess.run(
            [_uv(), "pip", "compile", *_FLAGS, "--python", sys.executable, "-", "-o", output],
            input=text,
            cwd=wanted.parent,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            said = "\n  ".join(done.stderr.strip().splitlines()[-12:])
            raise KreproError(f"{shown}: its packages could not be resolved; correct it:\n  {said}")
        return "".join(_options_in(text)).encode() + output.read_bytes()


def _require_no_credentials(text: str, shown: str) -> None:
    if urls.has_credentials("".join(_options_in(text))):
        raise KreproError(
            f"{shown}: the URL of an index holds a password or a token, which would be committed with "
            "the requirements; put it into ~/.netrc, or write ${VARIABLE} in its place"
        )


def _options_in(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.split("\n"))
    options = filter(None, map(_OPTION.fullmatch, lines))
    return [
        f"{_OPTIONS[each[1]]} {each[2]}".strip() + "\n" for each in options if each[1] in _OPTIONS
    ]


def _versions_in(text: str) -> str:
    """Nothing else of the present file is needed, and a merge may have left a conflict in it."""
    return "\n".join(re.findall(r"^[\w.-]+==[\w.+!]+", text, re.MULTILINE))


def _uv() -> str:
    from uv import find_uv_bin

    return os.fsdecode(find_uv_bin())
