"""Resolve the short list of packages in a toolchain's `.in` file into requirements with hashes."""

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

# The options of pip that say where packages come from, and the long forms of their short spellings.
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index")
_LONG_FORMS = {"-i": "--index-url", "-f": "--find-links"}
_OPTION_LINE = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)")
_UV_FLAGS = [
    *"--quiet --generate-hashes --no-header --no-annotate --only-binary :all:".split(),
    # Resolve for the oldest Python that krepro supports, on the only platform with compiler wheels.
    *"--python-version 3.11 --python-platform x86_64-manylinux_2_39".split(),
    # Choose among several indexes as pip will when it installs the packages.
    *"--index-strategy unsafe-best-match".split(),
]


def resolve_requirements(in_file: Path, existing: Path, shown: str) -> bytes:
    """Resolve a `.in` file with uv, and return the content of its requirements file.

    A package keeps the version that the `existing` requirements file gives it, if that version still
    fits. The result has the index options of the `.in` file, and never an index that is only
    configured on this machine. `shown` is the path of the `.in` file for messages.
    """
    text = decode(read_if_present(in_file) or b"", shown)
    index_options = _extract_index_options(text)
    if urls.has_credentials(index_options):
        raise KreproError(
            f"{shown}: the URL of an index holds a password or a token, which would be committed with "
            "the requirements; put it into ~/.netrc, or write ${VARIABLE} in its place"
        )
    existing_text = decode(read_if_present(existing) or b"", existing.name)
    with tempfile.TemporaryDirectory() as folder:
        # uv prefers the versions that it finds in its output file.
        output = Path(folder, "requirements.txt")
        output.write_text(_extract_versions(existing_text))
        arguments = [_find_uv(), "pip", "compile", *_UV_FLAGS, "--python", sys.executable]
        process = subprocess.run(
            [*arguments, "-", "-o", output],
            input=text,
            cwd=in_file.parent,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            tail = "\n  ".join(process.stderr.strip().splitlines()[-12:])
            raise KreproError(f"{shown}: its packages could not be resolved; correct it:\n  {tail}")
        return index_options.encode() + output.read_bytes()


def _extract_index_options(text: str) -> str:
    """Return the lines of a `.in` file that say where packages come from, in their long form."""
    lines = []
    for line in text.split("\n"):
        without_comment = re.sub(r"(^|\s)#.*", "", line).strip()
        match = _OPTION_LINE.fullmatch(without_comment)
        if match is None:
            continue
        option = _LONG_FORMS.get(match[1], match[1])
        if option in _INDEX_OPTIONS:
            lines.append(f"{option} {match[2]}".strip() + "\n")
    return "".join(lines)


def _extract_versions(text: str) -> str:
    """Return only the `name==version` parts of a requirements file.

    uv needs nothing else, and the file may hold conflict markers from a merge.
    """
    return "\n".join(re.findall(r"^[\w.-]+==[\w.+!]+", text, re.MULTILINE))


def _find_uv() -> str:
    from uv import find_uv_bin

    return os.fsdecode(find_uv_bin())
