"""Read a kernel descriptor, which says what resources a wave gets and in what state it starts.

The format: https://llvm.org/docs/AMDGPUUsage.html#kernel-descriptor
"""

import struct
from dataclasses import dataclass

from krepro.isa.chips import Agprs, Chip

_LAYOUT = struct.Struct("<I I 8x q 20x I I I H H")
_DYNAMIC_STACK_BYTES = 16 << 10
# A kernel with preloaded arguments starts with code that loads them. Firmware that preloads skips it.
_PRELOAD_HEADER_BYTES = 256
_ALL_SGPRS = 106


def bits(word: int, first: int, count: int = 1) -> int:
    """Return `count` bits of a word, from bit number `first` on."""
    return (word >> first) & ((1 << count) - 1)


@dataclass(frozen=True)
class KernelDescriptor:
    """The fields of a kernel descriptor, in their stored order.

    The hardware starts a kernel from these, and not from the object's metadata.
    """

    lds_size: int
    fixed_scratch_size: int
    entry_offset: int  # from the descriptor itself
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    preload: int

    @classmethod
    def read(cls, memory: bytes, address: int) -> "KernelDescriptor":
        """Return the descriptor at an address of a loaded object."""
        return cls(*_LAYOUT.unpack_from(memory, address))

    @property
    def wave_size(self) -> int:
        """The number of lanes in a wave."""
        return 32 if bits(self.properties, 10) else 64

    @property
    def scratch_size(self) -> int:
        """The bytes of scratch that each lane has, in whole words."""
        is_enabled, has_dynamic_stack = bits(self.rsrc2, 0), bits(self.properties, 11)
        if not is_enabled:
            return 0
        size = self.fixed_scratch_size + (_DYNAMIC_STACK_BYTES if has_dynamic_stack else 0)
        return size + -size % 4

    @property
    def id_count(self) -> int:
        """How many of a work-item's ids x, y and z the kernel asks for."""
        return min(3, bits(self.rsrc2, 11, 2) + 1)

    def first_instruction(self, chip: Chip) -> int:
        """Return where a wave starts, as an offset from the descriptor."""
        has_header = self.preloaded_words > 0 and not chip.is_cdna5
        return self.entry_offset + (_PRELOAD_HEADER_BYTES if has_header else 0)

    def vector_registers(self, chip: Chip) -> tuple[int, int]:
        """Return how many VGPRs and how many AGPRs a wave has."""
        granule = chip.vgpr_granule * 64 // self.wave_size
        total = (bits(self.rsrc1, 0, 6) + 1) * granule
        if chip.agprs is Agprs.AFTER_VGPRS:
            vgprs = min(total, 4 * (bits(self.rsrc3, 0, 6) + 1))
            return vgprs, min(256, total - vgprs)
        vgprs = min(total, 1024 if chip.is_cdna5 else 256)
        return vgprs, vgprs if chip.agprs is Agprs.OWN_FILE else 0

    def scalar_registers(self, chip: Chip) -> int:
        """Return how many SGPRs a wave has: all of them from gfx10 on, and before that a multiple of 16."""
        if chip.major >= 10:
            return _ALL_SGPRS
        return (bits(self.rsrc1, 6, 4) // 2 + 1) * 16

    @property
    def preloaded_words(self) -> int:
        """How many words of the arguments a wave finds in its SGPRs."""
        return bits(self.preload, 0, 7)

    def has_split_workgroups(self, chip: Chip) -> bool:
        """Return whether a workgroup's waves may run on any compute units, and so have no LDS."""
        return chip.agprs is Agprs.AFTER_VGPRS and bool(bits(self.rsrc3, 16))

    def simds_per_workgroup(self, chip: Chip) -> int:
        """Return how many SIMDs a workgroup's waves can be spread over."""
        is_in_one_half = chip.major >= 10 and not chip.is_cdna5 and not bits(self.rsrc1, 29)
        return 2 if is_in_one_half else 4
