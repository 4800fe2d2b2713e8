"""Tell which half of a VGPR an instruction uses. Elsewhere, a half counts as its whole register."""

import re

from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait

_HALF = re.compile(r"v\d+\.([lh])")


def data_half(access: Instruction) -> str | None:
    """Return `l` or `h` for the half that an access loads or stores, or None for the whole register."""
    name = access.name
    if "format" in name:
        return None
    if "d16_hi" in name:
        return "h"
    is_narrow_store = access.traits & Trait.STORE and name.endswith(("b16", "b8"))
    return "l" if "d16" in name or is_narrow_store else None


def stored_data(store: Instruction) -> int:
    """Return the registers of a store's data."""
    return store.operands[0 if store.opcode.prefix.endswith("buffer") else 1]


def operand_half(instruction: Instruction, position: int) -> str | None:
    """Return `l` or `h` if an operand names one half of a VGPR."""
    match = _HALF.search(instruction.text.split()[1 + position])
    return match[1] if match else None


def reads_only_other_half(writer: Instruction, reader: Instruction) -> bool:
    """Return whether one VALU instruction writes half a VGPR, and another reads just its other half."""
    written = operand_half(writer, 0)
    if written is None or " :: " in reader.text:
        return False
    first_source = 0 if reader.opcode.reads_destinations else reader.opcode.destinations
    for position in range(first_source, len(reader.operands)):
        is_shared = reader.operands[position] & writer.writes
        if is_shared and operand_half(reader, position) in (written, None):
            return False
    return True
