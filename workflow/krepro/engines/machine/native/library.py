"""Call the compiled interpreter. `machine.h` defines the same records and numbers as this module."""

import ctypes
import enum
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from krepro.engines.machine.native.steps import (
    NOTHING,
    Kind,
    NotModelledError,
    Operand,
    Step,
    meaning_of,
)
from krepro.isa.waits import Queue

SOURCE = Path(__file__).with_name("machine.c")

NO_STEP = 0xFFFFFFFF
SHORTCUT_BYTES = 64
REGION_BITS, TOP_RANGE, REGION_START = 36, 0x7FF, 0x710000000

Mark = enum.IntFlag(
    "Mark", "GETS_OTHER_GARBAGE READS_GARBAGE READS_BLANK_OUTPUT READS_AN_OUTPUT FIRST_EXTREME"
)
Problem = enum.IntEnum(
    "Problem",
    "NONE READ_EARLY WRITTEN_EARLY NO_SUCH_REGISTER BAD_READ BAD_WRITE RACE UNWAITED_LDS "
    "LDS_IN_FLIGHT BAD_JUMP TRAPPED UNPAIRED_BARRIER UNEQUAL_COPIES UNMODELLED NO_MEMORY "
    "TIMED_OUT GLOBAL_RACE RACE_MEMORY_FULL FREED_VGPR",
    start=0,
)
Lack = enum.IntEnum(
    "Lack",
    "ATOMIC SCOPE BARRIER BARRIER_BEFORE_RELEASE BARRIER_AFTER_ACQUIRE WAIT WRITE_BACK INVALIDATION",
    start=0,
)


class Rule(enum.IntFlag):
    """The rules in which the memory models of targets and modes differ."""

    NONE = 0
    WORKGROUP_NEEDS_WAIT = enum.auto()  # a barrier orders only the accesses that were waited for
    WORKGROUP_NEEDS_INVALIDATE = enum.auto()  # a workgroup's waves may have different near caches
    AGENT_NEEDS_WRITE_BACK = enum.auto()  # plain stores stay in an L2 that the agent does not share
    STORES_ARE_UNMARKED = enum.auto()  # an atomic store is the same instruction as a plain one


def fields(c_type: type, names: str) -> list[tuple[str, type]]:
    """Return the `_fields_` of a structure for several names of one type."""
    return [(name, c_type) for name in names.split()]


class Region(ctypes.Structure):
    """A piece of global memory that a launch may access."""

    _fields_ = (("bytes", c_void_p), *fields(c_uint64, "size read_only_size blank_width"))


class Fault(ctypes.Structure):
    """The problem that ended a launch, and where it happened."""

    _fields_ = (
        ("address", c_uint64),
        *fields(c_uint32, "problem step other_step workgroup wave other_workgroup other_wave lack"),
    )


class Dispatch(ctypes.Structure):
    """All that the interpreter needs to run one launch, and the fault that it reports."""

    _fields_ = (
        *fields(c_void_p, "steps shortcuts next_offsets step_at marks regions workgroups setup"),
        *fields(c_uint64, "code_address code_size race_memory"),
        ("deadline", c_double),
        *fields(c_uint32, "step_count region_count workgroup_count setup_count entry"),
        ("block", c_uint32 * 3),
        *fields(c_uint32, "wave_size id_count packs_ids sgprs vgprs agprs lds_size scratch_size"),
        ("queue_depths", c_uint32 * len(Queue)),
        *fields(c_uint32, "resource_format rules is_backwards extreme allowed"),
        ("fault", Fault),
    )


class _Row(ctypes.Structure):
    _fields_ = (
        *fields(c_char_p, "name result_type input_types"),
        *fields(c_uint64, "operation has_carry"),
    )


@dataclass(frozen=True)
class Row:
    """A row of `tables/`: one operation on the values of a lane, with its types."""

    result_type: str  # such as `F32`; `rows.c` lists the types
    input_types: tuple[str, ...]
    has_carry: bool
    operation: int  # the address of its C function

    def step(self, output: Operand, inputs: Sequence[Operand], lanes: Operand = NOTHING) -> Step:
        """Return a step that runs this row for `lanes`, or just once if no lanes are given."""
        output = output._replace(meaning=meaning_of(self.result_type))
        return Step(Kind.COMPUTE, inputs, [output], lanes, self.operation)


class Library:
    """The loaded interpreter, with the rows of its tables by name."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.krepro_row.restype = ctypes.POINTER(_Row)
        self.rows: dict[str, Row] = {}
        while pointer := library.krepro_row(len(self.rows)):
            row = pointer.contents
            input_types = tuple(row.input_types.decode().strip("()").split(", "))
            self.rows[row.name.decode()] = Row(
                row.result_type.decode(), input_types, bool(row.has_carry), row.operation
            )

    def row(self, name: str) -> Row:
        """Return the row with this name. Raise NotModelledError if the tables have none."""
        if name not in self.rows:
            raise NotModelledError
        return self.rows[name]

    def launch(self, dispatch: Dispatch) -> None:
        """Run a launch to its end or to its first fault, which is then in `dispatch.fault`."""
        self._library.krepro_launch(ctypes.byref(dispatch))
