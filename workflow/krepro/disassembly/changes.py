"""Defines how the code of two versions of an object differs. The field names are JSON keys."""

import enum
from dataclasses import dataclass, field

from krepro.toolchain.llvm_process import LlvmProcess


class FunctionStatus(enum.StrEnum):
    """What happened to a function."""

    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    REGISTERS_RENAMED = "registers renamed"


class CodeVerdict(enum.StrEnum):
    """The kinds of difference between two versions of an object, the weightiest first."""

    INSTRUCTIONS = "instructions"
    DATA = "data"
    REGISTERS = "registers"
    METADATA = "metadata"


@dataclass(frozen=True)
class FunctionDiff:
    """A kernel or a device function whose instructions differ."""

    name: str
    change: FunctionStatus
    classes: dict[str, tuple[int, int]]  # the number of instructions before and after, by class
    # The differing instructions with some around them. Each starts with `-`, `+` or a space, and its
    # address. A line `...` separates two places.
    lines: list[str] = field(default_factory=list)
    omitted_lines: int = 0


@dataclass
class ObjectCodeDiff:
    """All that differs between two versions of an object, apart from addresses."""

    functions: list[FunctionDiff] = field(default_factory=list)
    data: list[str] = field(default_factory=list)  # the other differences that can change results
    metadata: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> CodeVerdict:
        """The weightiest kind of difference."""
        if any(one.change is not FunctionStatus.REGISTERS_RENAMED for one in self.functions):
            return CodeVerdict.INSTRUCTIONS
        if self.data:
            return CodeVerdict.DATA
        return CodeVerdict.REGISTERS if self.functions else CodeVerdict.METADATA


def compare_code(
    process: LlvmProcess, old: bytes, new: bytes, most_lines: int | None
) -> ObjectCodeDiff:
    """Return how two objects differ, with at most `most_lines` for each function."""
    change: ObjectCodeDiff = process.call(
        "krepro.disassembly.compare:compare", old, new, most_lines
    )
    return change
