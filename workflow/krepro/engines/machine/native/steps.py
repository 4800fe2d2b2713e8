"""The steps that instructions are lowered to. `machine.h` has the same records and numbers."""

import ctypes
import enum
import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

FLAT_SCRATCH, VCC, FIRST_TTMP, M0, EXEC, SCC, MODE = 102, 106, 108, 124, 126, 128, 129
FIRST_SPARE_SGPR, FIRST_VGPR, FIRST_AGPR, FIRST_SPARE_VGPR = 130, 256, 512, 768
LDS_APERTURE, SCRATCH_APERTURE, SCRATCH_BUFFER = 1 << 48, 2 << 48, 1 << 47

Source = enum.IntEnum("Source", "ABSENT CONSTANT REGISTER TABLE", start=0)
Treatment = enum.IntEnum("Treatment", "BITS F16 F32 F64 MASK", start=0)
Kind = enum.IntEnum(
    "Kind",
    "COMPUTE MULTIPLY GATHER SCATTER READ_LANE LOAD LOAD_TO_LDS STORE UPDATE "
    "COUNT WAIT SIGNAL BARRIER BRANCH JUMP NEXT_ADDRESS END TRAP",
    start=0,
)
Space = enum.IntEnum("Space", "GLOBAL FLAT LDS SCRATCH BUFFER", start=0)
Queue = enum.IntEnum("Queue", "NONE VECTOR_LOADS VECTOR_STORES LDS SCALAR_LOADS", start=0)
Flag = enum.IntFlag(
    "Flag", "CLAMPS IF_ZERO HAS_INDEX HAS_OFFSET READS_INACTIVE_LANES ZEROES_MISSING_LANES SWAPS"
)


class MissingError(Exception):
    """The engine does not model an instruction, or the form of it that the argument names."""


class Operand(NamedTuple):
    """A constant, some neighbouring registers, or a field of one register."""

    constant: int = 0
    source: Source = Source.ABSENT
    number: int = 0
    words: int = 1
    treatment: Treatment = Treatment.BITS
    shift: int = 0
    bits: int = 32
    extends_sign: bool = False
    keeps_rest: bool = False  # of a register whose field is written
    clears: int = 0  # the sign bit, for an absolute value
    flips: int = 0
    widens_half: bool = False
    is_indexed: bool = False  # by M0

    def field(self, shift: int, bits: int, *, keeps_rest: bool = False) -> "Operand":
        return self._replace(shift=shift, bits=bits, keeps_rest=keeps_rest)

    def word(self, at: int, words: int = 1) -> "Operand":
        return self._replace(number=self.number + at, words=words)

    def overlaps(self, other: "Operand") -> bool:
        are_registers = self.source == other.source == Source.REGISTER
        return are_registers and -self.words < self.number - other.number < other.words


NOTHING = Operand()


class Step(NamedTuple):
    """The file of `native/` that runs its kind says what its operands mean."""

    kind: Kind
    inputs: Sequence[Operand] = ()
    outputs: Sequence[Operand] = ()
    lanes: Operand = NOTHING  # the mask of those that take part; a scalar step has none
    detail: int = 0
    offsets: tuple[int, int] = (0, 0)
    flags: int = 0
    space: Space = Space.GLOBAL
    queue: Queue = Queue.NONE
    size: int = 0
    parts: int = 1
    transposed_bits: int = 0
    factor: float = 1.0


_OPERAND = struct.Struct("<Q12I")
_REST_OF_A_STEP = struct.Struct("<2i7If")


def packed(step: Step) -> bytes:
    operands = [*_padded(step.inputs, 5), *_padded(step.outputs, 2), step.lanes]
    rest = (step.flags, step.space, step.queue, step.size, step.parts, step.transposed_bits)
    return b"".join(
        [
            struct.pack("<Q", step.detail),
            *(_OPERAND.pack(*each) for each in operands),
            _REST_OF_A_STEP.pack(*step.offsets, step.kind, *rest, step.factor),
        ]
    )


def _padded(operands: Sequence[Operand], count: int) -> list[Operand]:
    return [*operands, *[NOTHING] * (count - len(operands))]


def constant(value: int, words: int = 1) -> Operand:
    return Operand(value % (1 << 32 * words), Source.CONSTANT, words=words)


def register(number: int, words: int = 1) -> Operand:
    return Operand(source=Source.REGISTER, number=number, words=words)


def mask(number: int, wave_size: int) -> Operand:
    """Scalar registers with a bit for each lane."""
    return register(number, wave_size // 32)


def table(values: Sequence[int]) -> Operand:
    """A constant for each lane."""
    return Operand(ctypes.addressof(_kept_for_good(tuple(values))), Source.TABLE)


@functools.cache
def _kept_for_good(values: tuple[int, ...]) -> "ctypes.Array[ctypes.c_uint32]":
    return (ctypes.c_uint32 * len(values))(*values)


def treatment_of(kind: str) -> Treatment:
    """For a type of the tables."""
    return Treatment.__members__.get(kind, Treatment.BITS)
