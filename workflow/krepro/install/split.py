"""Divide an install tree into a part for each architecture and a generic one, as ROCm's does."""

import re
import shutil
from collections import Counter
from pathlib import Path, PurePath

from krepro.errors import KreproError
from krepro.storage.files import list_files, remove, swap_in

GENERIC = "generic"
_ANCHORS = ("arch_content", "test_arch_content")
_KEY = re.compile(r"gfx\d+[a-z]*(?:-strict)?(?:-xnack[+-])?")


def arch_key(path: PurePath, prefix: PurePath) -> str | None:
    """None for a generic file. A path outside the prefix is a ValueError."""
    parts = path.relative_to(prefix).parts
    for position in range(1, len(parts)):
        if parts[position] in _ANCHORS and parts[position - 1] == "engines":
            return next(filter(_KEY.fullmatch, parts[position + 1 : -1]), None)
    return None


def split(prefix: Path, out: Path) -> dict[str, int]:
    """Copies, keeping links and modes. Returns how many files each part has."""
    prefix = prefix.resolve()
    out = out.resolve()
    files = list_files(prefix)
    if not files:
        raise KreproError(f"{prefix}: is not a folder with files in it; name an install tree")
    if out.is_relative_to(prefix) or (out.exists() and any(out.iterdir())):
        raise KreproError(f"{out}: must be a new or empty folder outside {prefix}")
    aside = out.with_name(f".{out.name}.partial")
    counts = Counter[str]()
    try:
        remove(aside)
        (aside / GENERIC).mkdir(parents=True)
        for name, entry in files.items():
            part = arch_key(prefix / name, prefix) or GENERIC
            (aside / part / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(entry, aside / part / name, follow_symlinks=False)
            counts[part] += 1
        swap_in(aside, out)
    finally:
        remove(aside)
    return dict(sorted(counts.items()))
