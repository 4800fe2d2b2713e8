"""Give a wave the first values of its scalar registers, as its kernel descriptor asks."""

from collections.abc import Iterator
from dataclasses import dataclass

from krepro.engines.machine.instructions.machine import MODE, SPARE_SGPR, Machine
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import Step, constant, register
from krepro.isa.chips import Chip
from krepro.isa.descriptor import KernelDescriptor, bits

# The buffer resource for scratch is swizzled, has the greatest size, and adds each lane's number.
_SCRATCH_RESOURCE = steps.SCRATCH_BUFFER | 1 << 63 | 0xFFFFFFFF << 64 | 0xE00000 << 96


@dataclass(frozen=True)
class LaunchAddresses:
    """The addresses that a kernel may ask to find in its first SGPRs."""

    packet: int
    queue: int
    arguments: int


def setup_steps(
    descriptor: KernelDescriptor, machine: Machine, addresses: LaunchAddresses, arguments: bytes
) -> Iterator[Step]:
    """Yield the steps that give a wave's scalar registers their first values."""
    yield machine.move(MODE, constant(_initial_mode(descriptor, machine.chip)))
    for number, word in enumerate(_user_words(descriptor, addresses, arguments)):
        yield machine.move(register(number), constant(word))
    yield from _system_steps(descriptor, machine)


def _initial_mode(descriptor: KernelDescriptor, chip: Chip) -> int:
    rounding_and_subnormals = bits(descriptor.rsrc1, 12, 8)
    clamps_nan, is_ieee = 1, 0
    if chip.has_ieee_mode:
        clamps_nan, is_ieee = bits(descriptor.rsrc1, 21), bits(descriptor.rsrc1, 23)
    saturates = bits(descriptor.rsrc1, 26)
    return rounding_and_subnormals | clamps_nan << 8 | is_ieee << 9 | saturates << 23


def _user_words(
    descriptor: KernelDescriptor, addresses: LaunchAddresses, arguments: bytes
) -> Iterator[int]:
    """Yield the values of the user SGPRs, which are the same for every wave of a launch."""
    # These are the values and their sizes in words, in the order of the bits that enable them.
    available = (
        (_SCRATCH_RESOURCE, 4),
        (addresses.packet, 2),
        (addresses.queue, 2),
        (addresses.arguments, 2),
        (0, 2),  # the dispatch's id
        (steps.SCRATCH_BUFFER, 2),
        (descriptor.scratch_size, 1),
    )
    for bit, (value, words) in enumerate(available):
        if bits(descriptor.properties, bit):
            for word in range(words):
                yield bits(value, 32 * word, 32)

    all_arguments = int.from_bytes(arguments, "little")
    first_preloaded = bits(descriptor.preload, 7, 9)
    for word in range(first_preloaded, first_preloaded + descriptor.preloaded_words):
        yield bits(all_arguments, 32 * word, 32)


def _system_steps(descriptor: KernelDescriptor, machine: Machine) -> Iterator[Step]:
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
    enabled = [value for bit, value in values_by_bit.items() if bits(descriptor.rsrc2, bit)]
    user_sgpr_count = bits(descriptor.rsrc2, 1, 5)
    for number, value in enumerate(enabled, start=user_sgpr_count):
        # LLVM may enable an SGPR that the kernel neither uses nor allocates. That write is dropped.
        if value is not None and number < descriptor.scalar_registers(machine.chip):
            yield machine.move(register(number), value)
