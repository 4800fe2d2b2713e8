"""Sets of registers, as integers with one bit for each register."""

import functools
import re
from typing import NamedTuple

# The scalar registers have the numbers that gfx9's encodings give them.
_FIRST_BITS = {"s": 0, "ttmp": 108, "v": 144, "a": 400}
_FIRST_HARDWARE_BIT = 129
# gfx1250's VGPRs from v256 on come last, so that the sets of other targets stay small and quick.
BANK_SIZE = 256
_FIRST_HIGH_VGPR_BIT = 656
_NUMBERED = re.compile(r"\b(s|v|a|ttmp)(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")


class RegisterRange(NamedTuple):
    """Consecutive registers of one file, as an operand names them."""

    file: str  # `s`, `ttmp`, `v` or `a`
    first: int
    length: int
    half: str | None = None  # `l` or `h`, if the operand is one half of a register

    @property
    def mask(self) -> int:
        """The set of these registers."""
        numbers = ((1 << self.length) - 1) << self.first
        if self.file == "v" and (high := numbers >> BANK_SIZE):
            return numbers % (1 << BANK_SIZE) << _FIRST_BITS["v"] | high << _FIRST_HIGH_VGPR_BIT
        return numbers << _FIRST_BITS[self.file]


def parse_range(token: str) -> RegisterRange | None:
    """Return the registers that a token such as `v[4:7]` or `v1.h` names, or None."""
    match = _NUMBERED.fullmatch(token)
    if match is None:
        return None
    file, single, half, first, last = match.groups()
    if single is None:
        return RegisterRange(file, int(first), int(last) - int(first) + 1)
    return RegisterRange(file, int(single), 1, half)


def first_of(file: str, count: int) -> int:
    """Return the set of the first `count` registers of a file."""
    return RegisterRange(file, 0, count).mask


VCC, M0, EXEC = 0b11 << 106, 1 << 124, 0b11 << 126
NUMBERED_SGPRS = first_of("s", 102)  # On gfx9, the next four are FLAT_SCRATCH and XNACK_MASK.
SCALARS = (1 << 128) - 1
# An operand of 32 registers that starts at v1023 reaches past any wave's VGPRs.
VGPRS, AGPRS = first_of("v", 1024 + 32), first_of("a", 256)
VECTORS = VGPRS | AGPRS
# Every instruction reads the program counter. A rule that involves no other register names this one.
PROGRAM_COUNTER = 1 << 128

_PAIRS = {"flat_scratch": 102, "xnack_mask": 104, "vcc": 106, "exec": 126}
_NAMED = {
    **{name: 0b11 << bit for name, bit in _PAIRS.items()},
    **{f"{name}_lo": 0b01 << bit for name, bit in _PAIRS.items()},
    **{f"{name}_hi": 0b10 << bit for name, bit in _PAIRS.items()},
    "m0": M0,
    "src_vccz": VCC,
    "src_execz": EXEC,
}

# The hardware registers that a kernel can write, and those whose reads have a rule.
_HARDWARE_REGISTERS = "MODE STATUS TRAPSTS STATE_PRIV IB_STS TBA_LO TBA_HI TMA_LO TMA_HI".split()


def hardware_register(name: str) -> int:
    """Return the set that holds a hardware register such as `MODE`. It is empty for most others."""
    if name not in _HARDWARE_REGISTERS:
        return 0
    return 1 << (_FIRST_HARDWARE_BIT + _HARDWARE_REGISTERS.index(name))


@functools.lru_cache(maxsize=1 << 14)
def mask_of(token: str) -> int:
    """Return the registers that an operand names, with or without its comma."""
    bare = token.strip("-|,")
    if bare.startswith("["):  # An image instruction lists its addresses, as in `[v4, v9]`.
        return mask_of(bare[1:])
    if bare.endswith("]") and bare.count("]") > bare.count("["):
        return mask_of(bare[:-1])
    if bare.startswith(("neg(", "abs(", "sext(")):
        return mask_of(bare.partition("(")[2].removesuffix(")"))
    registers = parse_range(bare)
    return registers.mask if registers else _NAMED.get(bare, 0)


def name_of(mask: int) -> str:
    """Return the name of the lowest register in a set."""
    return _name_of_bit((mask & -mask).bit_length() - 1)


def name_of_last(mask: int) -> str:
    """Return the name of the highest register in a set."""
    return _name_of_bit(mask.bit_length() - 1)


def _name_of_bit(bit: int) -> str:
    for name, mask in _NAMED.items():
        if mask & (VCC | M0 | EXEC) and mask >> bit & 1:
            return name
    if _FIRST_HARDWARE_BIT <= bit < _FIRST_BITS["v"]:
        return _HARDWARE_REGISTERS[bit - _FIRST_HARDWARE_BIT]
    if bit >= _FIRST_HIGH_VGPR_BIT:
        return f"v{BANK_SIZE + bit - _FIRST_HIGH_VGPR_BIT}"
    first, file = max((first, file) for file, first in _FIRST_BITS.items() if first <= bit)
    return f"{file}{bit - first}"
