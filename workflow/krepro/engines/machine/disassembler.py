"""LLVM's disassembler, from AMD's wheel `rocm-bindings-compiler`."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from krepro.common.responses import Failed
from krepro.engines.host_compiler import Builder
from krepro.engines.interface import CannotRunError
from krepro.worker.isolation import run_isolated

# The wheel's LLVM asks for two libraries that it does not bring. Nothing here compresses, so
# stand-ins with the right names will do.
_MISSING_LIBRARIES = ("librocm_sysdeps_z.so.1", "librocm_sysdeps_zstd.so.1")
_STAND_IN = Path(__file__).with_name("native") / "compression.c"


class Disassembler:
    """The loaded library."""

    def __init__(self, builder: Builder, path: str) -> None:
        for name in _MISSING_LIBRARIES:
            builder.load(
                _STAND_IN, ["-soname", name, f"--version-script={_STAND_IN.with_suffix('.map')}"]
            )
        self._llvm = llvm = ctypes.CDLL(path)
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            llvm[f"LLVMInitializeAMDGPU{part}"]()
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        llvm.LLVMCreateDisasmCPUFeatures.restype = pointer
        llvm.LLVMDisasmInstruction.argtypes = (pointer, pointer, size, size, pointer, size)
        self._contexts: dict[tuple[str, int], int] = {}

    def listing(self, code: bytes, target: str, wave_size: int) -> Sequence[tuple[int, str | None]]:
        """Each instruction's offset and text. A word that is no instruction has none."""
        context = self._context(target, wave_size)
        # Some words that no assembler would give crash LLVM.
        lines = run_isolated(lambda: tuple(self._lines(context, code)), os.devnull, seconds=None)
        if isinstance(lines, Failed):
            raise CannotRunError(f"LLVM cannot disassemble it: {lines.cause}")
        return lines

    def _lines(self, context: int, code: bytes) -> Iterator[tuple[int, str | None]]:
        words = ctypes.create_string_buffer(code)
        text = ctypes.create_string_buffer(512)
        offset = 0
        while offset < len(code):
            start, left = ctypes.addressof(words) + offset, len(code) - offset
            size = self._llvm.LLVMDisasmInstruction(context, start, left, offset, text, len(text))
            yield offset, text.value.decode().strip() if size else None
            offset += size or 4

    def _context(self, target: str, wave_size: int) -> int:
        if (target, wave_size) not in self._contexts:
            features = (
                f"+real-true16,+wavefrontsize{wave_size}" if target.startswith("gfx1") else ""
            )
            self._contexts[target, wave_size] = self._llvm.LLVMCreateDisasmCPUFeatures(
                b"amdgcn-amd-amdhsa", target.encode(), features.encode(), None, 0, None, None
            )
        return self._contexts[target, wave_size]
