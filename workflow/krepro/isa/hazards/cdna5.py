"""The hazards of gfx1250, where VALU instructions run beside a WMMA or a transcendental one."""

from dataclasses import replace

from krepro.isa.halves import reads_only_other_half
from krepro.isa.hazards import holds, rdna
from krepro.isa.hazards.rules import (
    HazardRules,
    Separator,
    SeparatorRule,
    Side,
    WaitStateRule,
    any_register,
    named_sources,
    touched,
    written,
)
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.registers import PROGRAM_COUNTER, VGPRS, mask_of

_WMMA_TABLE = 'the CDNA5 manual, "Requirements for WMMA data hazards"'
_CASES = 'the CDNA5 manual, "Specific Dependency Cases"'
_LLVM = "LLVM's GCNHazardRecognizer.cpp"
_ALU = Trait.SALU | Trait.VALU
_SCRATCH_BASE_TWINS = mask_of("s[102:103]")


def _slots(wmma: Instruction) -> int:
    """Return how many VALU instructions can run beside a WMMA."""
    name = wmma.name
    if wmma.traits & Trait.SPARSE_MATRIX:
        return 4 if name.endswith("iu8") else 2
    if name.endswith("iu8"):
        return 8
    if name.endswith("f16"):
        return 4
    return 1 if "16x16x64" in name or wmma.text.count("MATRIX_FMT_FP4") == 2 else 3


def _vector_sources(instruction: Instruction) -> int:
    return instruction.sources & VGPRS


def _writes_a_twin(instruction: Instruction) -> int:
    """Return the register that `any_register` gives, if an instruction writes s102 or s103."""
    return PROGRAM_COUNTER if instruction.writes & _SCRATCH_BASE_TWINS else 0


_WMMA_TO_WMMA = SeparatorRule(
    name="wmma-to-wmma",
    summary="a WMMA reads the result of a recent one as A, as B or as its index",
    source=_WMMA_TABLE,
    first=Side(Trait.NARROW_WMMA, written),
    second=Side(Trait.NARROW_WMMA, rdna.factors),
    separators=(Separator(lambda wmma: _slots(wmma) + 1, Trait.VALU),),
    repair="v_nop",
    repeats_repair=True,
)
# Nothing runs beside a WMMA of f32, so it has only the rule of gfx12.
_WIDE = Side(Trait.MATRIX, written, none_of=Trait.NARROW_WMMA)
_AFTER_WIDE_WMMA = replace(rdna.WMMA, first=_WIDE)
_BEFORE_WIDE_WMMA = replace(rdna.WMMA, second=_WIDE._replace(registers=rdna.factors))
_WMMA_TO_VALU = SeparatorRule(
    name="wmma-to-valu",
    summary="a VALU instruction reads or overwrites the result of a WMMA that may still run",
    source=_WMMA_TABLE,
    first=Side(Trait.NARROW_WMMA, written),
    second=Side(Trait.VALU, touched, none_of=Trait.MATRIX),
    separators=(Separator(_slots, Trait.VALU),),
    repair="v_nop",
    repeats_repair=True,
)
_FACTOR_OVERWRITTEN = SeparatorRule(
    name="wmma-factor-overwritten",
    summary="a VALU instruction overwrites A, B or the index of a WMMA that may still run",
    source=_WMMA_TABLE,
    first=Side(Trait.NARROW_WMMA, rdna.factors),
    second=Side(Trait.VALU, written, none_of=Trait.MATRIX),
    separators=(Separator(_slots, Trait.VALU),),
    repair="v_nop",
    repeats_repair=True,
)
_TRANSCENDENTAL_TO_VALU = SeparatorRule(
    name="transcendental-to-valu",
    summary="the VALU instruction after a transcendental one reads its result, or overwrites its source",
    source=_CASES,
    first=Side(Trait.TRANSCENDENTAL, written),
    second=Side(Trait.VALU, named_sources, none_of=Trait.TRANSCENDENTAL),
    separators=(Separator(1, Trait.VALU),),
    repair="v_nop",
    unless=reads_only_other_half,
)
_SOURCE_OVERWRITTEN = replace(
    _TRANSCENDENTAL_TO_VALU,
    first=Side(Trait.TRANSCENDENTAL, _vector_sources),
    second=Side(Trait.VALU, written, none_of=Trait.TRANSCENDENTAL),
    unless=lambda first, second: reads_only_other_half(second, first),
)
_MODE_TO_BANKS = WaitStateRule(
    name="mode-to-banks",
    summary="`s_set_vgpr_msb` comes just after a write of MODE, and may be lost",
    source=_CASES,
    first=Side(Trait.SETS_MODE, any_register),
    second=Side(Trait.SETS_BANKS, any_register),
    wait_states=1,
)
_STATUS = SeparatorRule(
    name="status-before-idle",
    summary="`s_getreg` reads a wave's status or exceptions without a wait for the ALUs",
    source=_CASES,
    first=Side(_ALU, any_register, none_of=Trait.WAITS_FOR_ALL | Trait.NOP),
    second=Side(Trait.GETS_STATUS, any_register),
    # Of several ALU instructions in a row, only the last is reported.
    separators=(Separator(1, _ALU, none_of=Trait.NOP),),
    repair="s_wait_alu 0",
)
_SCRATCH_BASE = SeparatorRule(
    name="scratch-base",
    summary="the base of scratch is read soon after a write of s102 or s103, and may get that value",
    source=_LLVM,
    first=Side(_ALU, _writes_a_twin, all_of=Trait.WRITES_SCALAR),
    second=Side(Trait.READS_SCRATCH_BASE, any_register),
    separators=(
        Separator(10, Trait.WRITES_SCALAR, none_of=Trait.SMEM),
        Separator(1, Trait.WAITS_FOR_SGPRS),
    ),
    repair="s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0)",
)
_BEFORE_ARRIVAL = SeparatorRule(
    name="async-arrival",
    summary="`ds_atomic_async_barrier_arrive_b64` and another memory instruction read their VGPRs at once",
    source=_LLVM,
    first=Side(Trait.VMEM | Trait.LDS, any_register),
    second=Side(Trait.ARRIVES_ASYNCHRONOUSLY, any_register),
    separators=(Separator(1, Trait.WAITS_FOR_SOURCES | Trait.VMEM | Trait.LDS),),
    repair="s_wait_alu depctr_vm_vsrc(0)",
)
_AFTER_ARRIVAL = replace(
    _BEFORE_ARRIVAL, first=_BEFORE_ARRIVAL.second, second=_BEFORE_ARRIVAL.first
)

GFX1250 = HazardRules(
    (rdna.WAVE_STATE, _MODE_TO_BANKS),
    (
        _AFTER_WIDE_WMMA,
        _BEFORE_WIDE_WMMA,
        _WMMA_TO_WMMA,
        _WMMA_TO_VALU,
        _FACTOR_OVERWRITTEN,
        _TRANSCENDENTAL_TO_VALU,
        _SOURCE_OVERWRITTEN,
        rdna.PERMUTE,
        _STATUS,
        _SCRATCH_BASE,
        _BEFORE_ARRIVAL,
        _AFTER_ARRIVAL,
    ),
    holds=holds.RULES,
)
