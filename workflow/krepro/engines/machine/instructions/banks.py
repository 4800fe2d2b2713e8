"""Choose the bank of each VGPR that an instruction of gfx1250 names.

A wave has up to 1,024 VGPRs there, but an instruction has only 8 bits for a register's number. MODE
holds the two high bits, in one field for the destination and one for each of three sources. This
module says which field applies to each operand, and the interpreter reads that field as it runs.
"""

import re
from dataclasses import replace

from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native.steps import Bank, Operand

_SOURCES = [Bank.SOURCE0, Bank.SOURCE1, Bank.SOURCE2]
_WITH_A_CARRY = re.compile(r"v_\w+_co_\w+|v_div_scale_\w+")
_LDS_WITH_A_RESULT = re.compile(r"ds_(load|b?permute|swizzle|\w+_rtn)_\w+")


def assign_banks(instruction: Instruction) -> None:
    """Give each register operand of an instruction its bank. Scalar registers ignore theirs."""
    banks = list(_SOURCES)
    if _WITH_A_CARRY.fullmatch(instruction.name):
        banks.insert(0, Bank.NONE)
    if _starts_with_a_destination(instruction):
        banks.insert(0, Bank.DESTINATION)
    for index, (parsed, bank) in enumerate(zip(instruction.operands, banks, strict=False)):
        if isinstance(parsed.value, Operand) and parsed.value.number:
            instruction.operands[index] = replace(parsed, value=parsed.value._replace(bank=bank))


def _starts_with_a_destination(instruction: Instruction) -> bool:
    """Return whether the first operand counts as the destination, as even a buffer store's data does."""
    name = instruction.name
    if name.startswith("ds_"):
        return bool(_LDS_WITH_A_RESULT.fullmatch(name))
    if name.startswith(("global_", "flat_", "scratch_")):
        return "_load_" in name or "RETURN" in instruction.modifiers.get("th", "")
    return not name.startswith("v_cmpx_")
