"""The hazards of gfx11 and gfx12, whose hardware resolves nearly all dependencies by itself."""

from krepro.isa.hazards.rules import (
    HazardRules,
    Rule,
    Separator,
    SeparatorRule,
    Side,
    WaitStateRule,
    any_register,
    named_sources,
    read,
    written,
)
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.registers import EXEC

_LLVM = "LLVM's GCNHazardRecognizer.cpp"


def factors(instruction: Instruction) -> int:
    """Return the registers of a WMMA's A and B, with those of a sparse one's index."""
    _, a, b, third, *_ = instruction.operands
    return a | b | third if instruction.traits & Trait.SPARSE_MATRIX else a | b


WMMA = SeparatorRule(
    name="wmma-to-factor",
    summary="a WMMA reads the result of the one before it as A, as B or as its index",
    source='the RDNA4 manual, "Requirements for WMMA data hazards"; for gfx11, ' + _LLVM,
    first=Side(Trait.MATRIX, written),
    second=Side(Trait.MATRIX, factors),
    separators=(Separator(1, Trait.VALU),),
    repair="v_nop",
)
PERMUTE = SeparatorRule(
    name="cmpx-to-permlane",
    summary="`v_permlane` is the first VALU instruction after `v_cmpx`",
    source=_LLVM,
    first=Side(Trait.VALU, written, all_of=Trait.WRITES_EXEC, none_of=Trait.READS_A_LANE),
    second=Side(Trait.PERMUTES_LANES, read),
    only_for=EXEC,
    separators=(Separator(1, Trait.VALU, none_of=Trait.VECTOR_NOP),),
    repair="v_mov_b32 v0, v0",
)
_TRANSCENDENTAL = SeparatorRule(
    name="transcendental-use",
    summary="a VALU instruction uses the result of a recent transcendental one",
    source=f"{_LLVM}, for the feature valu-trans-use-hazard",
    first=Side(Trait.TRANSCENDENTAL, written),
    second=Side(Trait.VALU, named_sources),
    separators=(
        Separator(6, Trait.VALU),
        Separator(2, Trait.TRANSCENDENTAL),
        Separator(1, Trait.VMEM | Trait.LDS | Trait.WAITS_FOR_VALU),
        Separator(1, Trait.CALLS_OR_RETURNS),  # LLVM does not look beyond one.
    ),
    repair="s_waitcnt_depctr 0xfff",
)
WAVE_STATE = WaitStateRule(
    name="wave-state",
    summary="a wave's state is read just after `s_setprio` or `s_sethalt`",
    source='the RDNA4 manual, "Specific Dependency Cases"',
    first=Side(Trait.SETS_WAVE_STATE, written),
    second=Side(Trait.GETS_HARDWARE_REGISTER, read),
    wait_states=1,
)
_FREEING = WaitStateRule(
    name="nop-before-dealloc",
    summary="the message that frees the VGPRs does not follow an `s_nop`",
    source="LLVM's SIInsertWaitcnts.cpp",
    first=Side(Trait.SALU | Trait.VALU | Trait.VMEM | Trait.LDS, any_register, none_of=Trait.NOP),
    second=Side(Trait.FREES_VGPRS, any_register),
    wait_states=1,
)
_SCALAR_FORWARDING = Rule(
    name="sgpr-forwarding",
    summary="an SGPR whose pair a VALU instruction has read is written, and read with no `s_wait_alu`",
    source='the RDNA4 manual, "Data Dependency Resolution"; LLVM\'s AMDGPUWaitSGPRHazards.cpp',
)

GFX110X = HazardRules((_FREEING,), (WMMA, PERMUTE, _TRANSCENDENTAL))
GFX115X = HazardRules((_FREEING,), (WMMA, PERMUTE))
GFX120X = HazardRules((_FREEING, WAVE_STATE), (WMMA, PERMUTE), scalar_forwarding=_SCALAR_FORWARDING)
