"""Disassemble an object with the host's `llvm-objdump`, if there is one.

The output only helps to explain a difference between objects, so any version will do.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def disassemble(content: bytes) -> list[str]:
    """Return an object's instructions as text.

    The list is empty if the host has no disassembler, or if it cannot read the object.
    """
    program = _find_objdump()
    if program is None:
        return []
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        process = subprocess.run(
            [program, "-d", file.name], capture_output=True, text=True, errors="replace"
        )
    if process.returncode != 0:
        return []
    lines = process.stdout.splitlines()
    return [line.partition("//")[0].strip() for line in lines if line.startswith("\t")]


def _find_objdump() -> Path | None:
    """Return the newest `llvm-objdump` on PATH, because old versions do not know newer GPUs."""
    by_version: dict[int, Path] = {}
    for folder in os.get_exec_path():
        for path in Path(folder).glob("llvm-objdump*"):
            if match := re.fullmatch(r"llvm-objdump(?:-(\d+))?", path.name):
                by_version.setdefault(int(match[1] or 0), path)
    return by_version[max(by_version)] if by_version else None
