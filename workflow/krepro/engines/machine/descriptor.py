"""A kernel descriptor, and the state in which it has each wave start.

The format: https://llvm.org/docs/AMDGPUUsage.html#kernel-descriptor
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.engines.machine.instructions import MODE, SPARE_SGPR, Machine
from krepro.engines.machine.instructions.chips import Chip, Generation
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import Step, constant, register

_LAYOUT = struct.Struct("<I I 8x q 20x I I I H H")
_DYNAMIC_STACK_BYTES = 16 << 10
_PRELOAD_HEADER_BYTES = 256  # of code for firmware that cannot preload, which other firmware skips
# Swizzled, with the lane's number added, and of the greatest size.
_SCRATCH_RESOURCE = steps.SCRATCH_BUFFER | 1 << 63 | 0xFFFFFFFF << 64 | 0xE00000 << 96


def _bits(word: int, first: int, count: int = 1) -> int:
    return word >> first & (1 << count) - 1


@dataclass(frozen=True)
class Pointers:
    """Where a launch has put what a wave may be told of."""

    packet: int
    queue: int
    arguments: int


@dataclass(frozen=True)
class Descriptor:
    """Its fields, in their order. They decide how a kernel starts; the metadata does not."""

    lds_size: int
    fixed_scratch_size: int
    entry_offset: int  # from the descriptor itself
    rsrc3: int
    rsrc1: int
    rsrc2: int
    properties: int
    preload: int

    @classmethod
    def read(cls, memory: bytes, address: int) -> "Descriptor":
        return cls(*_LAYOUT.unpack_from(memory, address))

    @property
    def first_instruction(self) -> int:
        return self.entry_offset + _PRELOAD_HEADER_BYTES * bool(_bits(self.preload, 0, 7))

    @property
    def wave_size(self) -> int:
        return 32 if _bits(self.properties, 10) else 64

    @property
    def scratch_size(self) -> int:
        size = self.fixed_scratch_size + _DYNAMIC_STACK_BYTES * _bits(self.properties, 11)
        return (size + -size % 4) * _bits(self.rsrc2, 0)

    @property
    def id_count(self) -> int:
        """Of a work-item, in v0."""
        return min(3, _bits(self.rsrc2, 11, 2) + 1)

    def registers(self, chip: Chip) -> tuple[int, int]:
        """How many VGPRs and AGPRs a wave has."""
        total = (_bits(self.rsrc1, 0, 6) + 1) * (4 if chip.is_rdna and chip.wave_size == 64 else 8)
        vgprs = min(total, 256 if chip.is_rdna else 4 * (_bits(self.rsrc3, 0, 6) + 1))
        return vgprs, 0 if chip.is_rdna else min(256, total - vgprs)

    def sgprs(self, chip: Chip) -> int:
        """gfx9 hands them out in sixteens. RDNA gives every wave all."""
        return steps.VCC if chip.is_rdna else (_bits(self.rsrc1, 6, 4) // 2 + 1) * 16

    def start(self, machine: Machine, pointers: Pointers, arguments: bytes) -> Iterator[Step]:
        """The interpreter has put the workgroup's ids and the wave's number into the spare SGPRs."""
        is_gfx12 = machine.chip.generation is Generation.GFX12
        clamp_and_ieee = 1 if is_gfx12 else _bits(self.rsrc1, 21) | _bits(self.rsrc1, 23) << 1
        mode = _bits(self.rsrc1, 12, 8) | clamp_and_ieee << 8 | _bits(self.rsrc1, 26) << 23
        yield machine.move(MODE, constant(mode))
        for number, word in enumerate(self._user_words(pointers, arguments)):
            yield machine.move(register(number), constant(word))

        x, y, z, wave = (SPARE_SGPR.word(at) for at in range(4))
        if is_gfx12:
            ttmp7, ttmp8, ttmp9 = (register(steps.FIRST_TTMP + number) for number in (7, 8, 9))
            yield machine.scalar("s_pack_ll_b32_b16", ttmp7, y, z)
            yield machine.move(ttmp8.field(25, 5), wave)
            yield machine.move(ttmp9, x)
            return
        # The workgroup's ids, what else is known of it, and the wave's offset in scratch.
        system = ((7, x), (8, y), (9, z), (10, None), (0, constant(0)))
        enabled = (value for bit, value in system if _bits(self.rsrc2, bit))
        for number, value in enumerate(enabled, start=_bits(self.rsrc2, 1, 5)):
            if value is not None:
                yield machine.move(register(number), value)

    def _user_words(self, pointers: Pointers, arguments: bytes) -> Iterator[int]:
        offered = (  # each with its size in words, in the order of their bits
            (_SCRATCH_RESOURCE, 4),
            (pointers.packet, 2),
            (pointers.queue, 2),
            (pointers.arguments, 2),
            (0, 2),  # the dispatch's id
            (steps.SCRATCH_BUFFER, 2),
            (self.scratch_size, 1),
        )
        for bit, (value, words) in enumerate(offered):
            if _bits(self.properties, bit):
                yield from (_bits(value, 32 * at, 32) for at in range(words))
        preloaded = int.from_bytes(arguments, "little") >> 32 * _bits(self.preload, 7, 9)
        yield from (_bits(preloaded, 32 * at, 32) for at in range(_bits(self.preload, 0, 7)))
