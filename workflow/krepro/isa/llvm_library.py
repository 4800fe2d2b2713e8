"""Load the LLVM library of AMD's wheel `rocm-bindings-compiler` into this process.

The library is linked to a zlib and a zstd that the wheel does not contain. Disassembling compresses
nothing, so it is enough to load empty libraries of those names first, and to bind symbols lazily.
"""

import ctypes
import os
import struct
import tempfile
from pathlib import Path

_MISSING_LIBRARIES = ("librocm_sysdeps_z.so.1", "librocm_sysdeps_zstd.so.1")

_ELF_HEADER = struct.Struct("<16s H H I Q Q Q I H H H 6x")
_PROGRAM_HEADER = struct.Struct("<I I Q Q Q Q Q Q")
_ET_DYN, _EM_X86_64 = 3, 62
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_STRTAB, _DT_SYMTAB, _DT_SONAME = 0, 5, 6, 14
_READ_AND_WRITE = 6


def load(path: str) -> ctypes.CDLL:
    """Load the library at `path`. Raises OSError if the system's loader refuses it."""
    with tempfile.TemporaryDirectory() as folder:
        for name in _MISSING_LIBRARIES:
            stub = Path(folder, name)
            stub.write_bytes(_empty_library(name))
            ctypes.CDLL(str(stub))

    # ctypes would bind every symbol at once, the missing ones included.
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = ctypes.c_void_p
    libc.dlerror.restype = ctypes.c_char_p
    handle = libc.dlopen(os.fsencode(path), os.RTLD_LAZY)
    if not handle:
        raise OSError(os.fsdecode(libc.dlerror()))
    return ctypes.CDLL(path, handle=handle)


def _empty_library(name: str) -> bytes:
    """Return a shared library that has a name and nothing else."""
    dynamic_at = _ELF_HEADER.size + 3 * _PROGRAM_HEADER.size
    name_at = dynamic_at + 4 * 16
    dynamic = struct.pack("<8Q", _DT_STRTAB, name_at, _DT_SYMTAB, 0, _DT_SONAME, 0, _DT_NULL, 0)
    size = name_at + len(name) + 1

    def segment(kind: int, start: int, length: int) -> bytes:
        return _PROGRAM_HEADER.pack(kind, _READ_AND_WRITE, *[start] * 3, length, length, 4096)

    identity = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
    sizes = (_ELF_HEADER.size, _PROGRAM_HEADER.size, 3)
    parts = [
        _ELF_HEADER.pack(identity, _ET_DYN, _EM_X86_64, 1, 0, _ELF_HEADER.size, 0, 0, *sizes),
        segment(_PT_LOAD, 0, size),
        segment(_PT_DYNAMIC, dynamic_at, len(dynamic)),
        segment(_PT_GNU_STACK, 0, 0),  # Without this, the loader would make the stack executable.
        dynamic,
        name.encode() + b"\0",
    ]
    return b"".join(parts)
