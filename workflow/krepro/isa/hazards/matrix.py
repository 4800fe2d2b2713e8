"""The hazards of the matrix and dot-product instructions of gfx90a, gfx942 and gfx950.

The wait states depend on the pipeline that runs an MFMA, and on its number of passes of four cycles.
"""

import enum
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from krepro.isa.hazards.rules import (
    Side,
    WaitStateRule,
    any_register,
    named_sources,
    read,
    touched,
    written,
)
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.registers import EXEC, VECTORS

_MANUAL = 'the CDNA manuals, "Dependency Resolution"'


class Pipeline(enum.IntEnum):
    """The hardware that runs an MFMA, by its name in AMD's manuals."""

    XDL = enum.auto()
    SGEMM = enum.auto()  # inputs of f32, from gfx942 on
    DGEMM = enum.auto()  # inputs of f64


class _Waits(NamedTuple):
    """The wait states that one kind of MFMA needs before each use of its registers."""

    valu: int  # a VALU instruction reads or writes the result
    memory: int  # a memory instruction reads the result
    factor: int  # an MFMA reads the result as A, as B, or as an index or a scale
    chained: int  # the same kind of MFMA accumulates into exactly the result
    # An MFMA of each pipeline reads the result as C in any other way.
    into_xdl: int
    into_sgemm: int
    into_dgemm: int
    overwritten: int  # a VALU instruction overwrites C


_XDL, _SGEMM, _DGEMM = Pipeline
_Table = Mapping[tuple[Pipeline, int], _Waits]  # by pipeline and passes

_GFX90A_WAITS: _Table = {
    # valu, memory, factor, chained, into_xdl, into_sgemm, into_dgemm, overwritten
    (_XDL, 2): _Waits(5, 5, 5, 0, 2, 2, 3, 1),
    (_XDL, 8): _Waits(11, 11, 11, 0, 8, 8, 9, 7),
    (_XDL, 16): _Waits(19, 19, 19, 0, 16, 16, 17, 15),
    (_DGEMM, 4): _Waits(6, 9, 6, 4, 0, 0, 4, 0),
    (_DGEMM, 8): _Waits(11, 18, 11, 0, 0, 0, 9, 0),
}
_GFX942_WAITS: _Table = {
    # valu, memory, factor, chained, into_xdl, into_sgemm, into_dgemm, overwritten
    (_XDL, 2): _Waits(5, 5, 5, 2, 3, 3, 3, 1),
    (_XDL, 4): _Waits(7, 7, 7, 0, 5, 5, 5, 3),
    (_XDL, 8): _Waits(11, 11, 11, 0, 9, 9, 9, 7),
    (_XDL, 16): _Waits(19, 19, 19, 0, 17, 17, 17, 15),
    (_SGEMM, 2): _Waits(4, 4, 4, 2, 2, 2, 2, 0),
    (_SGEMM, 8): _Waits(10, 10, 10, 0, 8, 8, 8, 0),
    (_SGEMM, 16): _Waits(18, 18, 18, 0, 16, 16, 16, 0),
    (_DGEMM, 4): _Waits(6, 9, 6, 4, 0, 4, 4, 0),
    (_DGEMM, 8): _Waits(11, 18, 11, 0, 0, 9, 9, 0),
}
_GFX950_WAITS: _Table = {
    # valu, memory, factor, chained, into_xdl, into_sgemm, into_dgemm, overwritten
    (_XDL, 2): _Waits(5, 5, 5, 2, 4, 3, 3, 1),
    (_XDL, 4): _Waits(8, 8, 8, 0, 6, 6, 6, 3),
    (_XDL, 8): _Waits(12, 12, 12, 0, 10, 10, 10, 7),
    (_XDL, 16): _Waits(20, 20, 20, 0, 18, 18, 18, 15),
    (_SGEMM, 2): _Waits(4, 4, 4, 2, 0, 2, 2, 0),
    (_SGEMM, 8): _Waits(10, 10, 10, 0, 0, 8, 8, 0),
    (_SGEMM, 16): _Waits(18, 18, 18, 0, 0, 16, 16, 0),
    (_DGEMM, 4): _Waits(6, 9, 6, 4, 0, 4, 4, 0),
    (_DGEMM, 16): _Waits(19, 18, 19, 0, 0, 17, 17, 0),
}

_SHAPE = re.compile(r"_(?P<size>\d+)x\d+x\d+(?P<blocks>_\d+b)?_?(?P<inputs>\w+)")
# The modifiers that make both factors of an `f8f6f4` instruction narrower than 8 bits
_NARROW_FACTORS = re.compile(r"cbsz:[2-4].* blgp:[2-4]")


def kind_of(instruction: Instruction, processor: str) -> tuple[Pipeline, int]:
    """Return the pipeline that runs an MFMA, and the number of its passes."""
    name = instruction.opcode.name
    has_8_bit_factor = name.endswith("f8f6f4") and not _NARROW_FACTORS.search(instruction.text)
    return _kind_of_mnemonic(name, has_8_bit_factor, processor)


@functools.cache
def _kind_of_mnemonic(name: str, has_8_bit_factor: bool, processor: str) -> tuple[Pipeline, int]:
    shape = _SHAPE.search(name)
    assert shape is not None
    size = int(shape["size"])
    if shape["inputs"] == "f64":
        return _DGEMM, 4 if size == 4 else 16 if processor == "gfx950" else 8
    if processor == "gfx90a":
        return _XDL, size // 2
    if shape["inputs"] == "f32":
        return _SGEMM, size // 2
    return _XDL, size // 2 if shape["blocks"] or has_8_bit_factor else size // 4


def _is_sparse(instruction: Instruction) -> bool:
    return bool(instruction.traits & Trait.SPARSE_MATRIX)


def _accumulator(instruction: Instruction) -> int:
    """Return the registers of C, which for a sparse instruction are those of the result."""
    return instruction.operands[0 if _is_sparse(instruction) else 3]


def _factors(instruction: Instruction) -> int:
    """Return the registers of A and B, with those of a sparse index or of scales."""
    _, a, b, third, *others = instruction.operands
    registers = a | b | third if _is_sparse(instruction) else a | b
    for scale in others:
        registers |= scale
    return registers


_MATRIX_RESULT = Side(Trait.MATRIX, written)


def _rules_for(processor: str, table: _Table) -> tuple[WaitStateRule, ...]:
    """Return the rules whose wait states come from a processor's table."""

    def waits_after(first: Instruction) -> _Waits:
        return table[kind_of(first, processor)]

    def most_overlap_waits(first: Instruction) -> int:
        waits = waits_after(first)
        return max(waits.into_xdl, waits.into_sgemm, waits.into_dgemm)

    def overlap_waits(first: Instruction, second: Instruction) -> int:
        waits = waits_after(first)
        by_pipeline = {_XDL: waits.into_xdl, _SGEMM: waits.into_sgemm, _DGEMM: waits.into_dgemm}
        return by_pipeline[kind_of(second, processor)[0]]

    def accumulator_waits(first: Instruction, second: Instruction) -> int:
        kind = kind_of(first, processor)
        if first.writes == _accumulator(second) and kind == kind_of(second, processor):
            return table[kind].chained
        return overlap_waits(first, second)

    def changed_opcode_waits(first: Instruction, second: Instruction) -> int:
        if first.opcode is second.opcode:
            return 0
        differs = first.name.replace("_scale", "") != second.name.replace("_scale", "")
        return overlap_waits(first, second) if differs else 0

    rules = [
        WaitStateRule(
            name="mfma-to-valu",
            summary="a VALU instruction reads or overwrites the result of an MFMA",
            source=_MANUAL,
            first=_MATRIX_RESULT,
            second=Side(Trait.VALU, touched, none_of=Trait.MATRIX),
            wait_states=lambda first: waits_after(first).valu,
        ),
        WaitStateRule(
            name="mfma-to-memory",
            summary="a memory instruction reads the result of an MFMA",
            source=_MANUAL,
            first=_MATRIX_RESULT,
            second=Side(Trait.VMEM | Trait.LDS, named_sources),
            wait_states=lambda first: waits_after(first).memory,
        ),
        WaitStateRule(
            name="mfma-to-factor",
            summary="an MFMA reads the result of another as A, as B, or as an index or a scale",
            source=_MANUAL,
            first=_MATRIX_RESULT,
            second=Side(Trait.MATRIX, _factors),
            wait_states=lambda first: waits_after(first).factor,
        ),
        WaitStateRule(
            name="mfma-to-accumulator",
            summary="an MFMA reads the result of another as C, in a way that is not forwarded",
            source=_MANUAL,
            first=_MATRIX_RESULT,
            second=Side(Trait.MATRIX, _accumulator),
            wait_states=most_overlap_waits,
            needed_by=accumulator_waits,
        ),
        WaitStateRule(
            name="mfma-accumulator-overwritten",
            summary="a VALU instruction overwrites C while an MFMA still reads it",
            source=_MANUAL,
            first=Side(Trait.MATRIX, _accumulator),
            second=Side(Trait.VALU, written, none_of=Trait.MATRIX),
            wait_states=lambda first: waits_after(first).overwritten,
        ),
    ]
    if processor == "gfx950":
        changed_opcode = WaitStateRule(
            name="mfma-changed-opcode",
            summary="two different MFMAs share one accumulator",
            source="llvm/llvm-project pull 218363",
            first=_MATRIX_RESULT,
            second=Side(Trait.MATRIX, _accumulator),
            wait_states=most_overlap_waits,
            needed_by=changed_opcode_waits,
        )
        rules.append(changed_opcode)
    return tuple(rules)


def _dot_waits(first: Instruction, second: Instruction) -> int:
    """Return 0 if the same dot product only accumulates into the first one's result, and else 3."""
    if first.name != second.name:
        return 3
    return 3 if first.writes & (second.operands[1] | second.operands[2]) else 0


_ALL_CDNA = (
    WaitStateRule(
        name="valu-to-mfma",
        summary="an MFMA reads a register that a VALU instruction wrote",
        source=_MANUAL,
        first=Side(
            Trait.VALU, written, all_of=Trait.WRITES_VECTOR, none_of=Trait.MATRIX | Trait.DOT
        ),
        second=Side(Trait.MATRIX, named_sources),
        only_for=VECTORS,
        wait_states=2,
    ),
    WaitStateRule(
        name="exec-to-mfma",
        summary="an MFMA follows a VALU write of EXEC",
        source=_MANUAL,
        first=Side(Trait.VALU, written, all_of=Trait.WRITES_EXEC),
        second=Side(Trait.MATRIX, read),
        only_for=EXEC,
        wait_states=4,
    ),
    WaitStateRule(
        name="dot-result",
        summary="a dot product's result is used, other than by the same instruction as its addend",
        source=_MANUAL,
        first=Side(Trait.DOT, written),
        second=Side(Trait.VALU | Trait.VMEM | Trait.LDS, touched),
        wait_states=3,
        needed_by=_dot_waits,
    ),
    WaitStateRule(
        name="dgemm-to-fma",
        summary="an f64 multiply-add follows an f64 MFMA",
        source="LLVM's GCNHazardRecognizer.cpp",
        first=Side(Trait.DOUBLE_MATRIX, any_register),
        second=Side(Trait.DOUBLE_FMA, any_register),
        wait_states=2,
    ),
)
_ACROSS_DGEMM = WaitStateRule(
    name="valu-across-dgemm",
    summary="a memory instruction reads a VALU result, with only an f64 MFMA between the two",
    source="LLVM's GCNHazardRecognizer.cpp",
    first=Side(Trait.VALU, written, all_of=Trait.WRITES_VECTOR, none_of=Trait.MATRIX),
    second=Side(Trait.VMEM | Trait.LDS, named_sources),
    only_for=VECTORS,
    wait_states=2,
    only_across=Trait.DOUBLE_MATRIX,
)

GFX90A = (*_ALL_CDNA, _ACROSS_DGEMM, *_rules_for("gfx90a", _GFX90A_WAITS))
GFX942 = (*_ALL_CDNA, *_rules_for("gfx942", _GFX942_WAITS))
GFX950 = (*_ALL_CDNA, *_rules_for("gfx950", _GFX950_WAITS))
