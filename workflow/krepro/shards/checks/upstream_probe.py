"""A script that prints, as JSON, what upstream's `rocm_kpack` reads in some archives.

Usage: upstream_probe.py FOLDER_OF_ROCM_KPACK ARCHIVE...
"""

import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any


def _read_archive(reader: Any, path: Path) -> list[list[str]] | str:
    """Return each entry's key, architecture and digest, or the reader's error as text."""
    try:
        archive = reader.read(path)
        entries = []
        for key, arches in archive.toc.items():
            for arch in arches:
                digest = hashlib.sha256(archive.get_kernel(key, arch)).hexdigest()
                entries.append([key, arch, digest])
        return entries
    except ImportError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    try:
        reader = importlib.import_module("rocm_kpack.kpack").PackedKernelArchive
        print(json.dumps([_read_archive(reader, Path(path)) for path in sys.argv[2:]]))
    except ModuleNotFoundError as missing:
        sys.exit(
            f"it needs the module {missing.name!r}, which {sys.executable} lacks; install it there"
        )
