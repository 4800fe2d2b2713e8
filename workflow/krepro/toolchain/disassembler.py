"""`llvm-objdump`, if the host has one. It only explains, so any version will do."""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def find() -> Path | None:
    """The newest on PATH, since an old one does not know the newer processors."""
    by_version: dict[int, Path] = {}
    for folder in os.get_exec_path():
        for path in Path(folder).glob("llvm-objdump*"):
            if found := re.fullmatch(r"llvm-objdump(?:-(\d+))?", path.name):
                by_version.setdefault(int(found[1] or 0), path)
    return by_version[max(by_version)] if by_version else None


def instructions(content: bytes) -> list[str]:
    """Empty if there is no disassembler, or it cannot read the object."""
    program = find()
    if program is None:
        return []
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        done = subprocess.run(
            [program, "-d", file.name], capture_output=True, text=True, errors="replace"
        )
    lines = done.stdout.splitlines() if done.returncode == 0 else []
    return [line.partition("//")[0].strip() for line in lines if line.startswith("\t")]
