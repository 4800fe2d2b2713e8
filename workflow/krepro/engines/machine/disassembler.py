"""Disassemble machine code with the LLVM of AMD's wheel `rocm-bindings-compiler`."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from krepro.common.responses import Failed
from krepro.engines.host_compiler import HostCompiler
from krepro.engines.interface import CannotRunError
from krepro.worker.isolation import run_isolated

# The wheel's LLVM is linked to two libraries that the wheel does not contain. Disassembling
# compresses nothing, so stubs with the right names will do.
_MISSING_LIBRARIES = ("librocm_sysdeps_z.so.1", "librocm_sysdeps_zstd.so.1")
_STUBS = Path(__file__).with_name("native") / "compression.c"

# That LLVM does not know these targets, but it knows one with the same encodings for each.
_DECODED_AS = {"gfx1154": "gfx1153", "gfx11-7-generic": "gfx1170"}

# An instruction's offset and its text. A word that is no instruction has no text.
Line = tuple[int, str | None]


class Disassembler:
    """LLVM's disassembler for AMD GPUs, loaded into this process."""

    def __init__(self, builder: HostCompiler, path: str) -> None:
        version_script = f"--version-script={_STUBS.with_suffix('.map')}"
        for name in _MISSING_LIBRARIES:
            builder.load(_STUBS, ["-soname", name, version_script])
        self._llvm = llvm = ctypes.CDLL(path)
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            llvm[f"LLVMInitializeAMDGPU{part}"]()
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        llvm.LLVMCreateDisasmCPUFeatures.restype = pointer
        llvm.LLVMDisasmInstruction.argtypes = (pointer, pointer, size, size, pointer, size)
        self._contexts: dict[tuple[str, int], int] = {}

    def listing(self, code: bytes, target: str, wave_size: int) -> Sequence[Line]:
        """Return the offset and the text of each instruction in `code`."""
        context = self._context(target, wave_size)
        # LLVM crashes on some words that no assembler would produce, so it runs in a child process.
        # A dict passes between the processes far faster than tuples do.
        lines = run_isolated(lambda: dict(self._decode(context, code)), os.devnull, seconds=None)
        if isinstance(lines, Failed):
            raise CannotRunError(f"LLVM cannot disassemble it: {lines.cause}")
        return tuple((int(offset), text) for offset, text in lines.items())

    def _decode(self, context: int, code: bytes) -> Iterator[Line]:
        words = ctypes.create_string_buffer(code)
        text = ctypes.create_string_buffer(512)
        offset = 0
        while offset < len(code):
            start, left = ctypes.addressof(words) + offset, len(code) - offset
            size = self._llvm.LLVMDisasmInstruction(context, start, left, offset, text, len(text))
            if size:
                yield offset, text.value.decode().strip()
                offset += size
            else:
                yield offset, None
                offset += 4

    def _context(self, target: str, wave_size: int) -> int:
        """Return LLVM's disassembler context for a target and a wave size, and create it only once."""
        if (target, wave_size) not in self._contexts:
            features = []
            if target.startswith("gfx1"):
                features.append(f"+wavefrontsize{wave_size}")
            if target.startswith(("gfx11", "gfx12")):
                features.append("+real-true16")  # Halves of registers are then printed as `v0.h`.
            processor = _DECODED_AS.get(target, target).encode()
            self._contexts[target, wave_size] = self._llvm.LLVMCreateDisasmCPUFeatures(
                b"amdgcn-amd-amdhsa", processor, ",".join(features).encode(), None, 0, None, None
            )
        return self._contexts[target, wave_size]
