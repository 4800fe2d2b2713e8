"""The steps that instructions are lowered to. `machine.h` defines the same records and numbers."""

import ctypes
import enum
import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from krepro.isa.waits import Queue

# All registers share one numbering. The spare ones hold values between the steps of an instruction.
FLAT_SCRATCH, VCC, FIRST_TTMP, M0, EXEC, SCC, MODE = 102, 106, 108, 124, 126, 128, 129
FIRST_SPARE_SGPR, FIRST_VGPR, FIRST_AGPR, FIRST_SPARE_VGPR = 130, 256, 1280, 1536

LDS_APERTURE, SCRATCH_APERTURE = 1 << 48, 2 << 48
SCRATCH_BUFFER = 1 << 47  # the base address in the buffer resource for scratch
FLAT_SCRATCH_BASE = 1 << 58  # where gfx1250's flat instructions find scratch

Source = enum.IntEnum("Source", "ABSENT CONSTANT REGISTER TABLE", start=0)
Meaning = enum.IntEnum("Meaning", "BITS F16 BF16 F32 F64 MASK", start=0)
Bank = enum.IntEnum("Bank", "NONE DESTINATION SOURCE0 SOURCE1 SOURCE2", start=0)
Kind = enum.IntEnum(
    "Kind",
    "COMPUTE MULTIPLY GATHER SCATTER READ_LANE LOAD LOAD_TO_LDS STORE ATOMIC "
    "COUNT WAIT SIGNAL BARRIER BRANCH JUMP NEXT_ADDRESS END TRAP WRITE_BACK INVALIDATE FREE_VGPRS",
    start=0,
)
Space = enum.IntEnum("Space", "GLOBAL FLAT LDS SCRATCH BUFFER", start=0)
Scope = enum.IntEnum("Scope", "WAVE WORKGROUP AGENT", start=0)


class Flag(enum.IntFlag):
    """The options of a step. Each applies to only some kinds of step."""

    NONE = 0
    CLAMPS = enum.auto()  # a float result to the range 0 to 1, or a matrix's integers to 32 bits
    FOLLOWS_ROUNDING_MODE = enum.auto()  # the row is right in every rounding mode of the host
    IF_ZERO = enum.auto()  # a branch is taken if its input is zero
    IS_RELATIVE = enum.auto()  # a jump's input counts from the next instruction
    HAS_INDEX = enum.auto()  # each lane gives an index into a buffer
    HAS_OFFSET = enum.auto()  # each lane gives an offset into a buffer
    HAS_SIGNED_OFFSET = enum.auto()  # a lane's offset of 32 bits has a sign
    SCALES_OFFSET = enum.auto()  # an offset in a register counts in units of the access's size
    IS_LIMITED_BY_M0 = enum.auto()  # M0 holds the size of LDS
    COMPARES_AND_SWAPS = enum.auto()
    READS_INACTIVE_LANES = enum.auto()
    ZEROES_MISSING_LANES = enum.auto()  # a lane that has no lane to read gets 0
    INVALIDATES_NEAR = enum.auto()  # `memory_model.py` says which caches these two mean
    INVALIDATES_FAR = enum.auto()
    COUNTS_IN_LDS_TOO = enum.auto()  # `isa/waits.py` says which accesses have these three
    FINISHES_IN_ANY_ORDER = enum.auto()
    WRITES_IN_ANY_ORDER = enum.auto()
    IS_NON_TEMPORAL = enum.auto()  # an access has `slc`, which LLVM never gives to an atomic load


class NotModelledError(Exception):
    """The engine does not model an instruction, or the form of it that the message names."""


class Operand(NamedTuple):
    """A constant, some consecutive registers, or a field of one register."""

    constant: int = 0
    source: Source = Source.ABSENT
    number: int = 0  # of the first register
    words: int = 1
    meaning: Meaning = Meaning.BITS
    shift: int = 0  # where the field starts
    bits: int = 32
    extends_sign: bool = False
    keeps_rest: bool = False  # writing the field leaves the register's other bits as they are
    cleared_sign: int = 0  # the sign bit for |x|, or else 0
    flipped_sign: int = 0  # the sign bit for -x, or else 0
    widens_from: Meaning = Meaning.BITS  # F16 or BF16 if the field is converted to f32 when read
    is_indexed: bool = False  # M0 is added to the register's number
    bank: Bank = Bank.NONE  # see `instructions/banks.py`

    def field(self, shift: int, bits: int, *, keeps_rest: bool = False) -> "Operand":
        """Return the operand for `bits` bits of this one, from bit `shift` on."""
        return self._replace(shift=shift, bits=bits, keeps_rest=keeps_rest)

    def word(self, index: int, words: int = 1) -> "Operand":
        """Return the operand for `words` of this one's registers, from number `index` on."""
        return self._replace(number=self.number + index, words=words)

    def overlaps(self, other: "Operand") -> bool:
        """Return whether the two operands may share a register."""
        are_registers = self.source == other.source == Source.REGISTER
        return are_registers and -self.words < self.number - other.number < other.words


NOTHING = Operand()


class Step(NamedTuple):
    """One action of the interpreter. The C function that runs its kind says what its operands mean."""

    kind: Kind
    inputs: Sequence[Operand] = ()
    outputs: Sequence[Operand] = ()
    lanes: Operand = NOTHING  # the mask of the lanes that take part; a scalar step has none
    detail: int = 0  # the address of a row's operation, or of a matrix's layout
    offsets: tuple[int, int] = (0, 0)
    flags: Flag = Flag.NONE
    space: Space = Space.GLOBAL
    queue: Queue = Queue.NONE
    size: int = 0  # of a memory access, in bytes for each lane
    parts: int = 1  # 2 for an access at both offsets
    transposed_bits: int = 0  # the size of an element, if a load transposes
    factor: float = 1.0  # the output modifier
    scope: Scope = Scope.WAVE  # within which an access to global memory is coherent


_OPERAND = struct.Struct("<Q13I4x")
_REST_OF_A_STEP = struct.Struct("<2i8If4x")
_DETAIL = struct.Struct("<Q")
_INPUTS, _OUTPUTS = 5, 2
STEP_BYTES = _DETAIL.size + (_INPUTS + _OUTPUTS + 1) * _OPERAND.size + _REST_OF_A_STEP.size


def pack(step: Step) -> bytes:
    """Return a step as the bytes of the C record."""
    options = (step.flags, step.space, step.queue, step.scope)
    sizes = (step.size, step.parts, step.transposed_bits)
    return b"".join(
        [
            _DETAIL.pack(step.detail),
            _pack_operands(step.inputs, _INPUTS),
            _pack_operands(step.outputs, _OUTPUTS),
            _pack_operand(step.lanes),
            _REST_OF_A_STEP.pack(*step.offsets, step.kind, *options, *sizes, step.factor),
        ]
    )


@functools.cache
def register_word_indices(step_count: int) -> list[int]:
    """Return which of the 32-bit words of some packed steps hold the field `number` of an operand."""
    first = _DETAIL.size + struct.calcsize("<QI")
    indices = []
    for step in range(step_count):
        for operand in range(_INPUTS + _OUTPUTS + 1):
            indices.append((step * STEP_BYTES + first + operand * _OPERAND.size) // 4)
    return indices


def _pack_operands(operands: Sequence[Operand], count: int) -> bytes:
    """Return `count` operands as bytes, of which those that are not given are absent."""
    return b"".join(map(_pack_operand, operands)) + _pack_operand(NOTHING) * (count - len(operands))


@functools.lru_cache(maxsize=1 << 14)
def _pack_operand(operand: Operand) -> bytes:
    return _OPERAND.pack(*operand)


def constant(value: int, words: int = 1) -> Operand:
    """Return the operand for a number, cut to `words` words."""
    return Operand(value % (1 << 32 * words), Source.CONSTANT, words=words)


def register(number: int, words: int = 1) -> Operand:
    """Return the operand for `words` consecutive registers."""
    return Operand(source=Source.REGISTER, number=number, words=words)


def mask(number: int, wave_size: int) -> Operand:
    """Return the operand for scalar registers that have a bit for each lane."""
    return register(number, wave_size // 32)


def table(values: Sequence[int]) -> Operand:
    """Return an operand that has a constant of its own for each lane."""
    return Operand(ctypes.addressof(_c_array(tuple(values))), Source.TABLE)


@functools.cache
def _c_array(values: tuple[int, ...]) -> "ctypes.Array[ctypes.c_uint32]":
    """Return the values as a C array, which the cache keeps alive for the steps that point to it."""
    return (ctypes.c_uint32 * len(values))(*values)


@functools.cache
def meaning_of(row_type: str) -> Meaning:
    """Return how the interpreter treats a value of one of the tables' types."""
    return Meaning.__members__.get(row_type, Meaning.BITS)
