"""The interpreter of `native/`, as Python sees it. `machine.h` has the same records."""

import ctypes
import enum
from collections.abc import Sequence
from ctypes import c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

from krepro.engines.machine.native.steps import (
    NOTHING,
    Kind,
    MissingError,
    Operand,
    Queue,
    Step,
    treatment_of,
)

NO_STEP = 0xFFFFFFFF
REGION_BITS, TOP_RANGE, REGION_START = 36, 0x7FF, 0x710000000

Mark = enum.IntFlag(
    "Mark", "GETS_OTHER_GARBAGE READS_GARBAGE READS_BLANK_OUTPUT READS_AN_OUTPUT FIRST_EXTREME"
)
Problem = enum.IntEnum(
    "Problem",
    "NONE READ_EARLY WRITTEN_EARLY NO_SUCH_REGISTER BAD_READ BAD_WRITE RACE UNWAITED_LDS "
    "LDS_IN_FLIGHT BAD_JUMP TRAPPED UNPAIRED_BARRIER UNEQUAL_HALVES UNMODELLED NO_MEMORY",
    start=0,
)


def fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Region(ctypes.Structure):
    """Memory that a launch may reach."""

    _fields_ = (("bytes", c_void_p), *fields(c_uint64, "size read_only_size blank_width"))


class Fault(ctypes.Structure):
    """What ended a launch."""

    _fields_ = (
        ("address", c_uint64),
        *fields(c_uint32, "problem step other_step workgroup wave other_wave"),
    )


class Dispatch(ctypes.Structure):
    """One launch."""

    _fields_ = (
        *fields(c_void_p, "steps offsets step_at marks regions workgroups start"),
        *fields(c_uint64, "code_address code_size"),
        *fields(c_uint32, "region_count workgroup_count start_count entry"),
        ("block", c_uint32 * 3),
        *fields(c_uint32, "wave_size id_count vgprs agprs lds_size scratch_size"),
        ("queue_depths", c_uint32 * len(Queue)),
        *fields(c_uint32, "is_rdna is_backwards sgprs extreme allowed"),
        ("fault", Fault),
    )


class _Row(ctypes.Structure):
    _fields_ = (*fields(c_char_p, "name result inputs"), *fields(c_uint64, "operation carries"))


@dataclass(frozen=True)
class Row:
    """A row of `tables/`."""

    result: str
    inputs: tuple[str, ...]
    carries: bool
    operation: int

    def step(self, output: Operand, inputs: Sequence[Operand], lanes: Operand = NOTHING) -> Step:
        output = output._replace(treatment=treatment_of(self.result))
        return Step(Kind.COMPUTE, inputs, [output], lanes, self.operation)


class Library:
    """The loaded interpreter."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        library.krepro_row.restype = ctypes.POINTER(_Row)
        self.rows: dict[str, Row] = {}
        while pointer := library.krepro_row(len(self.rows)):
            row = pointer.contents
            inputs = tuple(row.inputs.decode().strip("()").split(", "))
            self.rows[row.name.decode()] = Row(
                row.result.decode(), inputs, bool(row.carries), row.operation
            )

    def row(self, name: str) -> Row:
        if name not in self.rows:
            raise MissingError
        return self.rows[name]

    def launch(self, dispatch: Dispatch) -> None:
        self._library.krepro_launch(ctypes.byref(dispatch))
