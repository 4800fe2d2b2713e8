"""Rewrite the source locations in MLIR text so that they name no folder of this machine.

FlyDSL gives each operation the absolute path of its source, and line tables would keep that path.
"""

import functools
import os
import re
import sysconfig
from pathlib import Path

_LOCATION = re.compile(r'"(/[^"]*)"(?=:\d+:\d+)')
_CALL = re.compile(
    r"(?P<alias>#loc\d*) = loc\(callsite\((?P<callee>#loc\d*) at (?P<caller>#loc\d*)\)\)"
)
_SCOPED = re.compile(r"(#loc\d*) = loc\(fused<(#di_\w+)>")
_IN_A_FILE = re.compile(r'(#loc\d*) = loc\("([^"]*)":\d')
_DEBUG_FILE = re.compile(r'di_file<"([^"]*)" in "([^"]+)">')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_PACKAGE_FOLDERS = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


def make_locations_relative(mlir: str) -> str:
    """Return MLIR text with each path relative to the workspace's root, or to its package's folder."""
    return _LOCATION.sub(lambda match: f'"{_relative_path(match[1])}"', mlir)


def correct_debug_information(mlir: str) -> str:
    """Return lowered MLIR text whose debug information has the right paths, and every inlined call.

    MLIR takes a kernel's folder for the folder of the compile, and a debugger puts that before each
    path. So each file gets its whole relative path instead.
    """
    return _DEBUG_FILE.sub(r'di_file<"\2/\1" in ".">', _with_scopes_for_callers(mlir))


def _with_scopes_for_callers(mlir: str) -> str:
    """Give a scope to each call in the middle of a chain of calls, since MLIR drops one that has none."""
    calls = {match["alias"]: (match["callee"], match["caller"]) for match in _CALL.finditer(mlir)}
    scopes, files = dict(_SCOPED.findall(mlir)), dict(_IN_A_FILE.findall(mlir))

    def with_scopes(location: str, scope: str) -> str:
        callee, caller = calls.get(location, ("", ""))
        if callee not in files:
            return location
        file = f'<"{files[callee]}" in "">'
        block = f"#llvm.di_lexical_block_file<scope = {scope}, file = {file}, discriminator = 0>"
        return f"callsite(fused<{block}>[{callee}] at {with_scopes(caller, scope)})"

    def rewritten(call: re.Match[str]) -> str:
        if call["callee"] not in scopes:
            return call[0]
        callers = with_scopes(call["caller"], scopes[call["callee"]])
        return f"{call['alias']} = loc(callsite({call['callee']} at {callers}))"

    return _CALL.sub(rewritten, mlir)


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
