"""Which instructions read and write SCC, the scalar condition code. Few of them name it."""

import re

from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait

_READS = re.compile(r"s_(cbranch_scc|cselect|cmov|addc|subb|\w+_co_ci)")
# Any other scalar ALU instruction counts as a write, so that an unknown one is not overlooked.
_KEEPS = re.compile(
    r"s_(c?mov|cselect|mul|bfm|brev|ff[01]|flbit|ctz|cl[sz]|sext|bitset|bitreplicate|pack|\w+_nc_u64"
    r"|(?!cmp)\w+_f(16|32)|get|set|swap|call|add_pc|c?branch|endpgm|nop|wait|delay|clause|sleep"
    r"|monitor|wakeup|barrier|sendmsg|ttrace|\w*prefetch|atc|icache|\w+perflevel|\w+_mode|version)"
)
_HOLDERS = {"STATUS": 0, "STATE_PRIV": 9}  # the bit of SCC in the hardware registers that have it


def reads_scc(instruction: Instruction) -> bool:
    """Return whether an instruction's result depends on SCC."""
    if instruction.traits & Trait.GETS_HARDWARE_REGISTER:
        field = instruction.hardware_field
        return (
            field is not None
            and field.register in _HOLDERS
            and field.has_bit(_HOLDERS[field.register])
        )
    return bool(_READS.match(instruction.name)) or "src_scc" in instruction.text


def may_write_scc(instruction: Instruction) -> bool:
    """Return whether SCC can be different after an instruction."""
    if instruction.traits & Trait.SETS_HARDWARE_REGISTER:
        field = instruction.hardware_field
        return field is None or field.register in _HOLDERS
    if instruction.traits & Trait.WRITES_SCC_LATE:
        return True
    return bool(instruction.traits & Trait.SALU) and not _KEEPS.match(instruction.name)
