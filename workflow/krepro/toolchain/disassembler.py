"""`llvm-objdump`, if the host has one. It only explains, so it needs no pin."""

import os
import re
import subprocess
import tempfile
from pathlib import Path


def find() -> Path | None:
    """The newest on PATH, since an old one does not know the newer processors."""
    found = [
        (int(match[1] or 0), path)
        for folder in os.get_exec_path()
        for path in Path(folder).glob("llvm-objdump*")
        if (match := re.fullmatch(r"llvm-objdump(?:-(\d+))?", path.name))
    ]
    return max(found, key=lambda item: item[0])[1] if found else None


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
