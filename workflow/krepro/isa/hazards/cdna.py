"""The hazards of gfx90a, gfx942 and gfx950. Those of matrix instructions are in `matrix.py`."""

from dataclasses import replace

from krepro.isa.hazards import matrix
from krepro.isa.hazards.rules import (
    HazardRules,
    Rule,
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
from krepro.isa.registers import EXEC, M0, SCALARS, VCC, VECTORS, hardware_register

_MANUAL = 'the CDNA manuals, "Manually Inserted Wait States"'
_LANE_ACCESS = Trait.READS_A_LANE | Trait.WRITES_A_LANE

_VALU_WRITES_VECTOR = Side(Trait.VALU, written, all_of=Trait.WRITES_VECTOR, none_of=Trait.MATRIX)
_VALU_WRITES_SCALAR = Side(Trait.VALU, written, all_of=Trait.WRITES_SCALAR)
_VALU_WRITES_EXEC = Side(Trait.VALU, written, all_of=Trait.WRITES_EXEC)
_SETREG = Side(Trait.SETS_HARDWARE_REGISTER, written)


def _lane_select(instruction: Instruction) -> int:
    return instruction.operands[2] if len(instruction.operands) > 2 else 0


def _store_data(instruction: Instruction) -> int:
    return instruction.wide_data


def _sources_but_mask(instruction: Instruction) -> int:
    """Return an instruction's sources, without a carry or a condition."""
    if not instruction.traits & Trait.HAS_MASK_INPUT:
        return instruction.sources
    first = instruction.opcode.destinations
    return instruction.operands[first] | instruction.operands[first + 1]


def _consumed(instruction: Instruction) -> int:
    """Return an instruction's sources, and its destination if it keeps a part of that."""
    return instruction.touches if instruction.traits & Trait.KEEPS_REST else instruction.sources


_WIDE_STORE = WaitStateRule(
    name="store-data",
    summary="a VALU instruction overwrites the data of a store of more than 64 bits",
    source=f"{_MANUAL}; across a branch, llvm/llvm-project issue 202333",
    first=Side(Trait.WIDE_STORE, _store_data, none_of=Trait.SCALAR_OFFSET),
    second=Side(Trait.VALU, written),
    wait_states=1,
)

_ALL_CDNA = (
    WaitStateRule(
        name="setreg",
        summary="a hardware register is read or set after `s_setreg`",
        source=_MANUAL,
        first=_SETREG,
        second=Side(Trait.SETS_HARDWARE_REGISTER | Trait.GETS_HARDWARE_REGISTER, touched),
        wait_states=2,
    ),
    WaitStateRule(
        name="setvskip",
        summary="MODE is read after `s_setvskip`",
        source=_MANUAL,
        first=Side(Trait.SETS_WAVE_STATE, written),
        second=Side(Trait.GETS_HARDWARE_REGISTER, read),
        only_for=hardware_register("MODE"),
        wait_states=2,
    ),
    WaitStateRule(
        name="vskip-mode",
        summary="a vector instruction follows an `s_setreg` of MODE's bit VSKIP",
        source=_MANUAL,
        first=Side(Trait.SETS_VSKIP, any_register),
        second=Side(Trait.VALU | Trait.VMEM | Trait.LDS, any_register),
        wait_states=2,
    ),
    WaitStateRule(
        name="zero-flag",
        summary="VCCZ or EXECZ is used as data after a VALU write of VCC or EXEC",
        source=_MANUAL,
        first=_VALU_WRITES_SCALAR,
        second=Side(Trait.READS_ZERO_FLAG, named_sources),
        only_for=VCC | EXEC,
        wait_states=5,
    ),
    WaitStateRule(
        name="lane-select",
        summary="an SGPR that a VALU instruction wrote selects a lane",
        source=_MANUAL,
        first=_VALU_WRITES_SCALAR,
        second=Side(_LANE_ACCESS, _lane_select),
        wait_states=4,
    ),
    WaitStateRule(
        name="div-fmas",
        summary="`v_div_fmas` follows a VALU write of VCC",
        source=_MANUAL,
        first=_VALU_WRITES_SCALAR,
        second=Side(Trait.DIVISION_FMA, read),
        only_for=VCC,
        wait_states=4,
    ),
    WaitStateRule(
        name="sgpr-to-memory",
        summary="a vector memory instruction reads an SGPR that a VALU instruction wrote",
        source=_MANUAL,
        first=_VALU_WRITES_SCALAR,
        second=Side(Trait.VMEM, named_sources),
        only_for=SCALARS,
        wait_states=5,
    ),
    WaitStateRule(
        name="m0",
        summary="a global load into LDS, a message or a relative move follows a scalar write of M0",
        source=_MANUAL,
        first=Side(Trait.SALU, written, all_of=Trait.WRITES_SCALAR),
        second=Side(Trait.READS_M0_EARLY, read),
        only_for=M0,
        wait_states=1,
    ),
    WaitStateRule(
        name="vgpr-to-dpp",
        summary="a DPP instruction reads a VGPR that a VALU instruction wrote",
        source=_MANUAL,
        first=_VALU_WRITES_VECTOR,
        second=Side(Trait.DPP, named_sources),
        only_for=VECTORS,
        wait_states=2,
    ),
    WaitStateRule(
        name="exec-to-dpp",
        summary="a DPP instruction follows a VALU write of EXEC",
        source=_MANUAL,
        first=_VALU_WRITES_EXEC,
        second=Side(Trait.DPP, read),
        only_for=EXEC,
        wait_states=5,
    ),
)

_FROM_GFX942 = (
    replace(_WIDE_STORE, wait_states=2),
    replace(
        _WIDE_STORE,
        name="store-data-scalar-offset",
        summary="a VALU instruction overwrites the data of a wide buffer store with an SGPR offset",
        source="llvm/llvm-project pull 197267, which corrects the manuals",
        first=Side(Trait.SCALAR_OFFSET, _store_data),
    ),
    WaitStateRule(
        name="sgpr-to-valu",
        summary="a VALU instruction reads as data an SGPR that a VALU instruction wrote",
        source=_MANUAL,
        first=_VALU_WRITES_SCALAR,
        second=Side(Trait.VALU, _sources_but_mask),
        only_for=SCALARS,
        wait_states=2,
    ),
    WaitStateRule(
        name="exec-to-lane",
        summary="a single lane is read or written after a VALU write of EXEC",
        source=_MANUAL,
        first=_VALU_WRITES_EXEC,
        second=Side(_LANE_ACCESS, read),
        only_for=EXEC,
        wait_states=4,
    ),
    WaitStateRule(
        name="vgpr-to-readlane",
        summary="a lane is read from a VGPR that a VALU instruction wrote",
        source=_MANUAL,
        first=_VALU_WRITES_VECTOR,
        second=Side(Trait.READS_A_LANE, named_sources),
        only_for=VECTORS,
        wait_states=1,
    ),
    WaitStateRule(
        name="shifted-result",
        summary="a VALU instruction uses a result that SDWA or `op_sel` moved within its register",
        source=_MANUAL,
        first=Side(Trait.SHIFTS_RESULT, written),
        second=Side(Trait.VALU, _consumed),
        only_for=VECTORS,
        wait_states=1,
    ),
    WaitStateRule(
        name="transcendental-result",
        summary="another kind of VALU instruction uses the result of a transcendental one",
        source=_MANUAL,
        first=Side(Trait.TRANSCENDENTAL, written),
        second=Side(Trait.VALU, named_sources, none_of=Trait.TRANSCENDENTAL),
        wait_states=1,
    ),
)

_PERMUTES = (
    WaitStateRule(
        name="vgpr-to-permlane",
        summary="`v_permlane` reads a VGPR that a VALU instruction wrote",
        source=_MANUAL,
        first=_VALU_WRITES_VECTOR,
        second=Side(Trait.PERMUTES_LANES, named_sources),
        only_for=VECTORS,
        wait_states=2,
    ),
    WaitStateRule(
        name="exec-to-permlane",
        summary="`v_permlane` follows a VALU write of EXEC",
        source=_MANUAL,
        first=_VALU_WRITES_EXEC,
        second=Side(Trait.PERMUTES_LANES, read),
        only_for=EXEC,
        wait_states=4,
    ),
)

_CLAUSE_REPLAY = Rule(
    name="clause-replay",
    summary="a load overwrites a source of its clause, which XNACK may replay",
    source='the CDNA manuals, "Scalar Memory Operations"; LLVM\'s GCNHazardRecognizer.cpp',
)

GFX90A = HazardRules((*_ALL_CDNA, _WIDE_STORE, *matrix.GFX90A), clause_replay=_CLAUSE_REPLAY)
GFX942 = HazardRules((*_ALL_CDNA, *_FROM_GFX942, *matrix.GFX942), clause_replay=_CLAUSE_REPLAY)
GFX950 = HazardRules(
    (*_ALL_CDNA, *_FROM_GFX942, *_PERMUTES, *matrix.GFX950), clause_replay=_CLAUSE_REPLAY
)
