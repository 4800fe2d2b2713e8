"""Rewrite the source locations in MLIR text so that they name no folder of this machine.

FlyDSL gives each operation the absolute path of its source, and line tables would keep that path.
"""

import functools
import os
import re
import sysconfig
from pathlib import Path

_LOCATION = re.compile(r'"(/[^"]*)"(?=:\d+:\d+)')
_DEBUG_FILE = re.compile(r'di_file<"([^"]*)" in "([^"]+)">')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_PACKAGE_FOLDERS = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


def make_locations_relative(mlir: str) -> str:
    """Return MLIR text with each path relative to the workspace's root, or to its package's folder."""
    return _LOCATION.sub(lambda match: f'"{_relative_path(match[1])}"', mlir)


def name_files_from_the_root(mlir: str) -> str:
    """Return lowered MLIR text in which each file of the debug information has its whole relative path.

    MLIR takes a kernel's folder for the folder of the compile, and a debugger puts that before each path.
    """
    return _DEBUG_FILE.sub(r'di_file<"\2/\1" in ".">', mlir)


@functools.cache
def _relative_path(escaped_path: str) -> str:
    """Return the relative form of an absolute path. Both are escaped as in an MLIR string."""
    path = os.fsdecode(_ESCAPE.sub(_unescape, escaped_path.encode()))
    relative = os.fsencode(os.path.relpath(path, _base_folder_of(path)))
    return _NEEDS_ESCAPE.sub(_escape, relative).decode()


def _base_folder_of(path: str) -> str:
    """Return the folder that a source's path is made relative to."""
    krepro = str(Path(__file__).parents[3])
    if path.startswith(f"{krepro}/"):
        return os.path.dirname(krepro)
    for folder in _PACKAGE_FOLDERS:
        if path.startswith(f"{folder}/"):
            return folder
    return os.getcwd()


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\%02X" % match[0][0]


def _unescape(match: re.Match[bytes]) -> bytes:
    return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())
