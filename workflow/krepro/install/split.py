"""Divide an install tree into a part for each architecture and a generic part, as ROCm does."""

import re
import shutil
from collections import Counter
from pathlib import Path, PurePath

from krepro.errors import KreproError
from krepro.storage.files import list_files, remove, swap_in

GENERIC = "generic"
_ANCHORS = ("arch_content", "test_arch_content")
_ARCH_FOLDER = re.compile(r"gfx\d+[a-z]*(?:-strict)?(?:-xnack[+-])?")


def arch_key(path: PurePath, prefix: PurePath) -> str | None:
    """Return the architecture that a file belongs to by ROCm's rule, or None for a generic file.

    The first folder below `engines/arch_content` or `engines/test_arch_content` that is named like
    an architecture decides. A path outside the prefix raises ValueError.
    """
    parts = path.relative_to(prefix).parts
    for position in range(1, len(parts)):
        if parts[position] in _ANCHORS and parts[position - 1] == "engines":
            return next(filter(_ARCH_FOLDER.fullmatch, parts[position + 1 : -1]), None)
    return None


def split(prefix: Path, out: Path) -> dict[str, int]:
    """Copy each file of `prefix` into its part under `out`, and return each part's file count.

    Links and file modes are kept.
    """
    prefix = prefix.resolve()
    out = out.resolve()
    files = list_files(prefix)
    if not files:
        raise KreproError(f"{prefix}: is not a folder with files in it; name an install tree")
    if out.is_relative_to(prefix) or (out.exists() and any(out.iterdir())):
        raise KreproError(f"{out}: must be a new or empty folder outside {prefix}")
    staging = out.with_name(f".{out.name}.partial")
    counts = Counter[str]()
    try:
        remove(staging)
        (staging / GENERIC).mkdir(parents=True)
        for name, entry in files.items():
            part = arch_key(prefix / name, prefix) or GENERIC
            (staging / part / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(entry, staging / part / name, follow_symlinks=False)
            counts[part] += 1
        swap_in(staging, out)
    finally:
        remove(staging)
    return dict(sorted(counts.items()))
