"""Turn machine code into text, with LLVM's disassembler.

LLVM crashes on some words that no assembler would produce, so callers run it in a child process.
"""

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa import llvm_library

# That LLVM does not know these targets, but it knows one with the same encodings for each.
_DECODED_AS = {"gfx1154": "gfx1153", "gfx11-7-generic": "gfx1170"}
_LONGEST_TEXT = 512
LONGEST_INSTRUCTION = 20  # in bytes
_MOST_KNOWN_INSTRUCTIONS = 200_000  # Each takes about 300 bytes.
# These instructions are also the first half of a scaled MFMA or WMMA, so their words do not identify them.
SCALE_PREFIXES = ("v_mfma_ld_scale", "v_wmma_ld_scale")

# An instruction's offset and its text. A word that is no instruction has no text.
Line = tuple[int, str | None]


class _UnusedBits(NamedTuple):
    """Bits that an instruction does not use, but that LLVM decodes only if they are set."""

    mask: int  # the bits that identify the instruction, with its first word lowest
    pattern: int
    unused: int


# The CDNA5 manual asks for zeros in most of these bits, and AMD's hand-written kernels have them.
_UNUSED_BITS = {
    "gfx1250": (
        # tensor_load_to_lds and tensor_store_from_lds: DIM, DMASK and VADDR4
        _UnusedBits(0xFF000000_FFFF8007, 0xD0310000, 0x7C000000_00400001),
        # v_wmma_f32_32x16x128_f4 and its two scaled forms: a bit of B's format, which is always f4
        _UnusedBits(0xFFFF0000, 0xCC880000, 0x4000),
        _UnusedBits(0xFFFF0000 << 64 | 0xFFFF0000, 0xCC880000 << 64 | 0xCC350000, 0x4000 << 64),
        _UnusedBits(0xFFFF0000 << 64 | 0xFFFF0000, 0xCC880000 << 64 | 0xCC3A0000, 0x4000 << 64),
    )
}


class Llvm:
    """LLVM's library, loaded into this process with its support for AMD GPUs."""

    def __init__(self, path: str) -> None:
        self._library = library = llvm_library.load(path)
        for part in ("TargetInfo", "TargetMC", "Disassembler"):
            library[f"LLVMInitializeAMDGPU{part}"]()
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        library.LLVMCreateDisasmCPUFeatures.restype = pointer
        library.LLVMDisasmInstruction.argtypes = (pointer, pointer, size, size, pointer, size)
        self._disassemblers: dict[tuple[str, int], Disassembler] = {}

    def disassembler(self, target: str, wave_size: int) -> "Disassembler":
        """Return the disassembler for a target. The same bytes mean other code in a wave of 32."""
        if (target, wave_size) not in self._disassemblers:
            self._disassemblers[target, wave_size] = Disassembler(self._library, target, wave_size)
        return self._disassemblers[target, wave_size]


class Disassembler:
    """LLVM's disassembler for one target and one wave size."""

    def __init__(self, library: ctypes.CDLL, target: str, wave_size: int) -> None:
        features = []
        if target.startswith("gfx1"):
            features.append(f"+wavefrontsize{wave_size}")
        if target.startswith(("gfx11", "gfx12")):
            features.append("+real-true16")  # Halves of registers are then printed as `v0.h`.
        processor = _DECODED_AS.get(target, target).encode()
        self._context = library.LLVMCreateDisasmCPUFeatures(
            b"amdgcn-amd-amdhsa", processor, ",".join(features).encode(), None, 0, None, None
        )
        self._disassemble = library.LLVMDisasmInstruction
        self._unused_bits = _UNUSED_BITS.get(target, ())
        self._text = ctypes.create_string_buffer(_LONGEST_TEXT)
        self._known: dict[bytes, tuple[int, str | None]] = {}  # the size and text of each encoding

    def first_instruction(self, code: bytes) -> tuple[int, str]:
        """Return the size and the text of the instruction that `code` starts with.

        The size is 0 if the code starts with no instruction.
        """
        for mask, pattern, unused in self._unused_bits:
            encoding = int.from_bytes(code, "little")
            if encoding & mask == pattern and unused.bit_length() <= 8 * len(code):
                code = (encoding | unused).to_bytes(len(code), "little")
        size = self._disassemble(self._context, code, len(code), 0, self._text, _LONGEST_TEXT)
        return size, self._text.value.decode().strip() if size else ""

    def listing(self, code: bytes) -> Iterator[Line]:
        """Yield the offset and the text of each instruction in `code`."""
        known = self._known
        if len(known) > _MOST_KNOWN_INSTRUCTIONS:
            known.clear()
        offset = 0
        while offset < len(code):
            found = known.get(code[offset : offset + 4]) or known.get(code[offset : offset + 8])
            if found is None:
                size, text = self.first_instruction(code[offset : offset + LONGEST_INSTRUCTION])
                found = size or 4, text or None
                if size in (4, 8) and not text.startswith(SCALE_PREFIXES):
                    known[code[offset : offset + size]] = found
            yield offset, found[1]
            offset += found[0]
