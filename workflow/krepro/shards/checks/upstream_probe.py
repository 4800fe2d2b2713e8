"""A script: print what the `rocm_kpack` in a folder reads in each archive, or why it cannot."""

import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any


def _contents(reader: Any, path: Path) -> list[list[str]] | str:
    try:
        archive = reader.read(path)
        return [
            [key, arch, hashlib.sha256(archive.get_kernel(key, arch)).hexdigest()]
            for key, arches in archive.toc.items()
            for arch in arches
        ]
    except ImportError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    try:
        reader = importlib.import_module("rocm_kpack.kpack").PackedKernelArchive
        print(json.dumps([_contents(reader, Path(path)) for path in sys.argv[2:]]))
    except ModuleNotFoundError as missing:
        sys.exit(
            f"it needs the module {missing.name!r}, which {sys.executable} lacks; install it there"
        )
