"""Choose the bank of each VGPR that an instruction of gfx1250 names.

A wave has up to 1,024 VGPRs there, but an instruction has only 8 bits for a register's number. MODE
holds the two high bits, in one field for the destination and one for each of three sources.

Source: "Waves with up to 1024 VGPRs" in AMD's CDNA5 manual.
"""

import enum
import functools
import re

from krepro.isa.instruction import Instruction
from krepro.isa.registers import BANK_SIZE, VGPRS

_WITH_A_CARRY = re.compile(r"v_\w+_co_\w+|v_div_scale_\w+")
_LDS_WITH_A_RESULT = re.compile(r"ds_(load|b?permute|swizzle|append|consume|\w+_rtn)(_\w+)?")
_VGPR = re.compile(r"\bv(\d+|\[\d+:\d+\])")
_NUMBER = re.compile(r"\d+")
_MAJOR = 12


class BankField(enum.IntEnum):
    """A field of two bits, numbered in the order that MODE has them."""

    DESTINATION = 0
    SOURCE0 = 1
    SOURCE1 = 2
    SOURCE2 = 3


def bank_fields(name: str, *, returns: bool) -> list[BankField | None]:
    """Return the field for each of an instruction's first operands. Any later VGPR is in bank 0.

    `returns` says whether an atomic has a result.
    """
    fields: list[BankField | None] = [BankField.SOURCE0, BankField.SOURCE1, BankField.SOURCE2]
    if "_store_addtid" in name:  # Its data comes first, since it has no address.
        return fields[1:]
    if _WITH_A_CARRY.fullmatch(name):
        fields.insert(0, None)
    if _starts_with_a_destination(name, returns=returns):
        fields.insert(0, BankField.DESTINATION)
    return fields


def _starts_with_a_destination(name: str, *, returns: bool) -> bool:
    """Return whether the first operand counts as the destination, as even a buffer store's data does."""
    if name.startswith("ds_"):
        return bool(_LDS_WITH_A_RESULT.fullmatch(name))
    if name.startswith(("global_", "flat_", "scratch_")):
        return "_load_" in name or returns
    return not name.startswith("v_cmpx_")


def setreg_has_known_banks(mnemonic: str) -> bool:
    """Return whether the banks are known after a write of MODE, on a chip with `setreg_sets_banks`.

    Whatever field `s_setreg_imm32_b32` names, the banks become bits 12 to 19 of its constant. LLVM's
    `AMDGPULowerVGPREncoding.cpp` relies on that. It does nothing about `s_setreg_b32`, although LLVM
    describes the fault as one of any `s_setreg`, so that form may keep the banks or replace them.
    """
    return mnemonic == "s_setreg_imm32_b32"


def banks_set_by(operand: int) -> int:
    """Return MODE's four fields after `s_set_vgpr_msb`, whose operand has the destination's last."""
    return (operand << 2 | operand >> 6 & 3) & 0xFF


def in_banks(instruction: Instruction, banks: int) -> Instruction:
    """Return an instruction whose text has the full number of each VGPR, given MODE's four fields."""
    return _renumbered(instruction, banks) if banks and instruction.touches & VGPRS else instruction


@functools.lru_cache(maxsize=1 << 15)
def _renumbered(instruction: Instruction, banks: int) -> Instruction:
    halves = []
    for half in instruction.text.split(" :: "):
        mnemonic, *tokens = half.split()
        fields = bank_fields(mnemonic, returns="RETURN" in half)
        for position, field in enumerate(fields[: len(tokens)]):
            if field is not None and (bank := banks >> 2 * field & 3):
                tokens[position] = _moved(tokens[position], bank * BANK_SIZE)
        halves.append(" ".join([mnemonic, *tokens]))
    return Instruction(" :: ".join(halves), instruction.words, instruction.immediate, _MAJOR)


def _moved(token: str, distance: int) -> str:
    """Return an operand with a distance added to the numbers of its VGPRs."""
    if not _VGPR.search(token):
        return token
    return _NUMBER.sub(lambda number: str(int(number[0]) + distance), token)
