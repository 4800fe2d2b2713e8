"""Read a kernel descriptor, which says what resources a wave gets and in what state it starts.

The format: https://llvm.org/docs/AMDGPUUsage.html#kernel-descriptor
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.engines.machine.chips import Agprs, Chip
from krepro.engines.machine.instructions.machine import MODE, SPARE_SGPR, Machine
from krepro.engines.machine.memory_model import memory_model_of
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import Rule
from krepro.engines.machine.native.steps import Step, constant, register

_LAYOUT = struct.Struct("<I I 8x q 20x I I I H H")
_DYNAMIC_STACK_BYTES = 16 << 10
# A kernel with preloaded arguments starts with code that loads them. Firmware that preloads skips it.
_PRELOAD_HEADER_BYTES = 256
# The buffer resource for scratch is swizzled, has the greatest size, and adds each lane's number.
_SCRATCH_RESOURCE = steps.SCRATCH_BUFFER | 1 << 63 | 0xFFFFFFFF << 64 | 0xE00000 << 96


def _bits(word: int, first: int, count: int = 1) -> int:
    return (word >> first) & ((1 << count) - 1)


@dataclass(frozen=True)
class LaunchAddresses:
    """The addresses that a kernel may ask to find in its first SGPRs."""

    packet: int
    queue: int
    arguments: int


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
        return 32 if _bits(self.properties, 10) else 64

    @property
    def scratch_size(self) -> int:
        """The bytes of scratch that each lane has, in whole words."""
        is_enabled, has_dynamic_stack = _bits(self.rsrc2, 0), _bits(self.properties, 11)
        if not is_enabled:
            return 0
        size = self.fixed_scratch_size + (_DYNAMIC_STACK_BYTES if has_dynamic_stack else 0)
        return size + -size % 4

    @property
    def id_count(self) -> int:
        """How many of a work-item's ids x, y and z the kernel asks for."""
        return min(3, _bits(self.rsrc2, 11, 2) + 1)

    def first_instruction(self, chip: Chip) -> int:
        """Return where a wave starts, as an offset from the descriptor."""
        has_header = self._preloaded_words > 0 and not chip.is_cdna5
        return self.entry_offset + (_PRELOAD_HEADER_BYTES if has_header else 0)

    def vector_registers(self, chip: Chip) -> tuple[int, int]:
        """Return how many VGPRs and how many AGPRs a wave has."""
        granule = chip.vgpr_granule * 64 // self.wave_size
        total = (_bits(self.rsrc1, 0, 6) + 1) * granule
        if chip.agprs is Agprs.AFTER_VGPRS:
            vgprs = min(total, 4 * (_bits(self.rsrc3, 0, 6) + 1))
            return vgprs, min(256, total - vgprs)
        vgprs = min(total, 1024 if chip.is_cdna5 else 256)
        return vgprs, vgprs if chip.agprs is Agprs.OWN_FILE else 0

    def scalar_registers(self, chip: Chip) -> int:
        """Return how many SGPRs a wave has: all of them from gfx10 on, and before that a multiple of 16."""
        if chip.major >= 10:
            return steps.VCC
        return (_bits(self.rsrc1, 6, 4) // 2 + 1) * 16

    def memory_rules(self, chip: Chip) -> Rule:
        """Return the rules of the memory model, in the mode that the kernel asks for."""
        model = memory_model_of(chip)
        if model.split_bit is None:
            return model.rules
        word, bit = model.split_bit
        return model.rules_for(is_split=bool(_bits(getattr(self, word), bit)))

    def setup_steps(
        self, machine: Machine, addresses: LaunchAddresses, arguments: bytes
    ) -> Iterator[Step]:
        """Yield the steps that give a wave's scalar registers their first values."""
        yield machine.move(MODE, constant(self._initial_mode(machine.chip)))
        for number, word in enumerate(self._user_words(addresses, arguments)):
            yield machine.move(register(number), constant(word))
        yield from self._system_steps(machine)

    @property
    def _preloaded_words(self) -> int:
        return _bits(self.preload, 0, 7)

    def _initial_mode(self, chip: Chip) -> int:
        rounding_and_subnormals = _bits(self.rsrc1, 12, 8)
        clamps_nan, is_ieee = 1, 0
        if chip.has_ieee_mode:
            clamps_nan, is_ieee = _bits(self.rsrc1, 21), _bits(self.rsrc1, 23)
        saturates = _bits(self.rsrc1, 26)
        return rounding_and_subnormals | clamps_nan << 8 | is_ieee << 9 | saturates << 23

    def _user_words(self, addresses: LaunchAddresses, arguments: bytes) -> Iterator[int]:
        """Yield the values of the user SGPRs, which are the same for every wave of a launch."""
        # These are the values and their sizes in words, in the order of the bits that enable them.
        available = (
            (_SCRATCH_RESOURCE, 4),
            (addresses.packet, 2),
            (addresses.queue, 2),
            (addresses.arguments, 2),
            (0, 2),  # the dispatch's id
            (steps.SCRATCH_BUFFER, 2),
            (self.scratch_size, 1),
        )
        for bit, (value, words) in enumerate(available):
            if _bits(self.properties, bit):
                for word in range(words):
                    yield _bits(value, 32 * word, 32)

        all_arguments = int.from_bytes(arguments, "little")
        first_preloaded = _bits(self.preload, 7, 9)
        for word in range(first_preloaded, first_preloaded + self._preloaded_words):
            yield _bits(all_arguments, 32 * word, 32)

    def _system_steps(self, machine: Machine) -> Iterator[Step]:
        """Yield the steps that tell a wave its workgroup's ids and its own number.

        The interpreter has put those values into the spare SGPRs.
        """
        x, y, z, wave = (SPARE_SGPR.word(index) for index in range(4))
        if machine.chip.major >= 12:
            ttmp7, ttmp8, ttmp9 = (register(steps.FIRST_TTMP + number) for number in (7, 8, 9))
            yield machine.scalar("s_pack_ll_b32_b16", ttmp7, y, z)
            yield machine.move(ttmp8.field(25, 5), wave)
            yield machine.move(ttmp9, x)
            return

        # Each bit of rsrc2 enables one SGPR. Bit 10's has details of the workgroup, and is left unset.
        # Bit 0's is the wave's offset in scratch.
        values_by_bit = {7: x, 8: y, 9: z, 10: None, 0: constant(0)}
        enabled = [value for bit, value in values_by_bit.items() if _bits(self.rsrc2, bit)]
        user_sgpr_count = _bits(self.rsrc2, 1, 5)
        for number, value in enumerate(enabled, start=user_sgpr_count):
            # LLVM may enable an SGPR that the kernel neither uses nor allocates. That write is dropped.
            if value is not None and number < self.scalar_registers(machine.chip):
                yield machine.move(register(number), value)
