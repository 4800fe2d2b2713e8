"""Tell the interpreter which field of MODE has the bank of each VGPR, on gfx1250; see `isa/banks.py`."""

from dataclasses import replace

from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native.steps import Bank, Operand
from krepro.isa.banks import bank_fields


def assign_banks(instruction: Instruction) -> None:
    """Give each register operand of an instruction its bank. Scalar registers ignore theirs."""
    returns = "RETURN" in instruction.modifiers.get("th", "")
    fields = bank_fields(instruction.name, returns=returns)
    for index, (parsed, field) in enumerate(zip(instruction.operands, fields, strict=False)):
        if field is not None and isinstance(parsed.value, Operand) and parsed.value.number:
            banked = parsed.value._replace(bank=Bank[field.name])
            instruction.operands[index] = replace(parsed, value=banked)
