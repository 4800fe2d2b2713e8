"""The settings of a wave of gfx1250 that change what its instructions mean, or which waits they need."""

from typing import NamedTuple

from krepro.isa.banks import banks_set_by, setreg_has_known_banks
from krepro.isa.instruction import HardwareField, Instruction
from krepro.isa.opcodes import Trait

MODE_SETTERS = Trait.SETS_BANKS | Trait.SETS_MODE | Trait.SETS_SCHEDULING
_BANKS = HardwareField("MODE", 12, 8)
_REPLAY = HardwareField("MODE", 25, 1)
_SCHEDULING = HardwareField("SCHED_MODE", 0, 2)
_NORMAL, _EXPERT = 0, 2


class WaveMode(NamedTuple):
    """A wave's settings. The defaults are those that it starts with."""

    banks: int = 0  # see `banks.py`
    # Whether other instructions may issue while a page fault can still replay a memory instruction
    replays_groups: bool = False
    # Whether the hardware leaves the dependencies between the VALU and memory instructions to the code
    is_expert: bool = False

    def after(self, instruction: Instruction) -> "WaveMode | None":
        """Return the settings after one of the `MODE_SETTERS`, or None if they are not known."""
        if instruction.traits & Trait.SETS_BANKS:
            return self._replace(banks=banks_set_by(instruction.immediate))
        field = instruction.hardware_field
        assert field is not None
        if field.register == _BANKS.register and not setreg_has_known_banks(instruction.name):
            return None
        value = _constant_of(instruction)
        if value is None:  # It is in a register, or is one of the few that LLVM prints as floats.
            is_affected = field.register == _BANKS.register or _overlap(field, _SCHEDULING)
            return None if is_affected else self
        if field.register == _SCHEDULING.register:
            scheduling = _updated(_SCHEDULING, _EXPERT * self.is_expert, field, value)
            is_known = scheduling in (_NORMAL, _EXPERT)
            return self._replace(is_expert=scheduling == _EXPERT) if is_known else None
        banks = value >> _BANKS.first_bit & 0xFF
        replays_groups = bool(_updated(_REPLAY, self.replays_groups, field, value))
        return self._replace(banks=banks, replays_groups=replays_groups)


def sets_banks(instruction: Instruction) -> bool:
    """Return whether the banks after an instruction do not depend on those before it."""
    return bool(instruction.traits & (Trait.SETS_BANKS | Trait.SETS_MODE))


def _constant_of(setter: Instruction) -> int | None:
    """Return the value that `s_setreg` writes, or None if it is not written as an integer."""
    try:
        return int(setter.text.rpartition(" ")[2], 0)
    except ValueError:
        return None


def _mask(field: HardwareField) -> int:
    return ((1 << field.bits) - 1) << field.first_bit


def _overlap(one: HardwareField, other: HardwareField) -> bool:
    return one.register == other.register and bool(_mask(one) & _mask(other))


def _updated(wanted: HardwareField, old: int, written: HardwareField, value: int) -> int:
    """Return a field after a write of `value` to a field of the same register."""
    register = old << wanted.first_bit & ~_mask(written) | value << written.first_bit & _mask(
        written
    )
    return (register & _mask(wanted)) >> wanted.first_bit
