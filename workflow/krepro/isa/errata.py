"""The code that a processor gets wrong, however its instructions are spaced."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from krepro.isa.hazards.rules import Rule
from krepro.isa.instruction import Instruction
from krepro.isa.registers import AGPRS, VGPRS


@dataclass(frozen=True, kw_only=True, eq=False)
class Erratum(Rule):
    """Code that some processors get wrong."""

    processors: tuple[str, ...]
    repair: str


@dataclass(frozen=True, kw_only=True, eq=False)
class InstructionErratum(Erratum):
    """A form of an instruction that gives wrong results wherever it stands."""

    mnemonics: tuple[str, ...]
    # This gets an instruction with one of those mnemonics, and the registers that its wave has.
    is_affected: Callable[[Instruction, int], bool]


def _crosses_halves(instruction: Instruction, _: int) -> bool:
    return re.search(r"op_sel:\[0,1", instruction.text) is not None


def _shifts_by_last_vgpr(instruction: Instruction, allocated: int) -> bool:
    # AGPRs follow the VGPRs in one file, so with any of those the next register exists.
    is_last = instruction.operands[1].bit_length() == (allocated & VGPRS).bit_length()
    return is_last and not allocated & AGPRS


def _overwrites_a_factor(instruction: Instruction, _: int) -> bool:
    result, _carry, a, b, *_others = instruction.operands
    return bool(result & (a | b))


# `lint/checks/errata.py` has a check for each of these two.
FIRST_ACCESS_IN_CLAUSE = Erratum(
    name="first-access-in-clause",
    summary="a wave's first vector memory instruction is in a clause",
    source="llvm/llvm-project pulls 208467 and 209517",
    processors=("gfx1250",),
    repair=(
        "start the kernel with `v_nop` and `global_wb`, "
        r'which in HIP is `asm volatile("v_nop\nglobal_wb" ::: "memory");`'
    ),
)
MOST_TENSOR_COPIES = 11
TENSOR_QUEUE = Erratum(
    name="tensor-queue",
    summary=f"a wave has more than {MOST_TENSOR_COPIES} tensor copies outstanding",
    source="llvm/llvm-project pull 214885",
    processors=("gfx1250",),
    repair=f"insert `s_wait_tensorcnt {MOST_TENSOR_COPIES - 1:#x}` before that copy",
)

ERRATA = (
    # Reports differ in their scope. hipDNN's Triton generator refuses any packed f32 beside an
    # MFMA, but both that name a cause name this form; see docs/explanation/trusting-lint.md.
    InstructionErratum(
        name="packed-f32-crossed-halves",
        summary="packed f32 with `op_sel:[0,1]` may read its second source as zero for the low half",
        source="ROCm/rocMLIR pull 2459; beyond `v_pk_fma_f32`, the proposed fixPkF32OpSelBug of LLVM",
        processors=("gfx950",),
        mnemonics=("v_pk_fma_f32", "v_pk_mul_f32", "v_pk_add_f32"),
        is_affected=_crosses_halves,
        repair="swap its first two sources, or compile without the target feature packed-fp32-ops",
    ),
    InstructionErratum(
        name="shift-by-last-vgpr",
        summary="a 64-bit shift takes a wrong amount from the last VGPR of its wave",
        source="LLVM's GCNHazardRecognizer.cpp, fixShift64HighRegBug",
        processors=("gfx90a",),
        mnemonics=("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64"),
        is_affected=_shifts_by_last_vgpr,
        repair="keep the amount in another VGPR",
    ),
    InstructionErratum(
        name="mad64-overlap",
        summary="a 64-bit multiply-add gives a wrong result if that overlaps one of its factors",
        source="llvm/llvm-project pull 79460, on the feature mad-intra-fwd-bug",
        processors=("gfx1100", "gfx1101", "gfx1102", "gfx1103"),
        mnemonics=("v_mad_u64_u32", "v_mad_i64_i32"),
        is_affected=_overwrites_a_factor,
        repair="give the result registers of its own",
    ),
    FIRST_ACCESS_IN_CLAUSE,
    TENSOR_QUEUE,
)


def errata_of(processors: Iterable[str]) -> list[Erratum]:
    """Return the errata that code must avoid to run on all of these processors."""
    wanted = set(processors)
    return [erratum for erratum in ERRATA if wanted.intersection(erratum.processors)]
