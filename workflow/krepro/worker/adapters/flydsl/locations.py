"""FlyDSL gives each operation the absolute path of its source, and line tables would keep it."""

import functools
import os
import re
import sysconfig
from pathlib import Path

_LOCATION = re.compile(r'"(/[^"]*)"(?=:\d+:\d+)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_PACKAGES = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


def without_places(mlir: str) -> str:
    """Name a source from the workspace's root, and a library's file from its package."""
    return _LOCATION.sub(lambda found: f'"{_renamed(found[1])}"', mlir)


@functools.cache
def _renamed(escaped: str) -> str:
    path = os.fsdecode(_ESCAPE.sub(_unescaped, escaped.encode()))
    krepro = str(Path(__file__).parents[3])
    start = next((each for each in _PACKAGES if path.startswith(f"{each}/")), os.getcwd())
    if path.startswith(f"{krepro}/"):
        start = os.path.dirname(krepro)
    name = os.fsencode(os.path.relpath(path, start))
    return _NEEDS_ESCAPE.sub(lambda found: b"\\%02X" % found[0][0], name).decode()


def _unescaped(found: re.Match[bytes]) -> bytes:
    return b"\\" if found[1] == b"\\" else bytes.fromhex(found[1].decode())
