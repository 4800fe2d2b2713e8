"""Parse the text of one instruction, as LLVM prints it."""

import functools
import re
import struct
from dataclasses import dataclass, field

from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import NotModelledError, Operand, meaning_of, register

# Spaces and commas separate tokens, except within brackets.
_TOKEN = re.compile(r"(?:[^\s,(\[]|\([^)]*\)|\[[^\]]*\])+")
_WRAPPED = re.compile(r"(neg|abs|sext|lit|lit64)\((.*)\)|(-)([^\d].*)|(\|)(.*)\|")
_WRAPPER_SIGNS = {"-": "neg", "|": "abs"}
_REGISTER = re.compile(r"(s|v|a|ttmp)(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")
_INTEGER = re.compile(r"-?(0x[\da-f]+|\d+)")
_FLOAT = re.compile(r"-?\d+\.\d+")
_MODIFIER = re.compile(r"(\w*)(?::(.*)|\((.*)\))?")
_ENCODING = re.compile(r"(.*?)(_e32|_e64|_sdwa|(?:_e64)?_dpp)?")

_FIRST_REGISTERS = {"s": 0, "ttmp": steps.FIRST_TTMP, "v": steps.FIRST_VGPR, "a": steps.FIRST_AGPR}
_PAIRS = {"vcc": steps.VCC, "exec": steps.EXEC, "flat_scratch": steps.FLAT_SCRATCH}
_NAMED_VALUES: dict[str, Operand | int] = {
    **{name: register(number, 2) for name, number in _PAIRS.items()},
    **{f"{name}_lo": register(number) for name, number in _PAIRS.items()},
    **{f"{name}_hi": register(number + 1) for name, number in _PAIRS.items()},
    "m0": register(steps.M0),
    "src_scc": register(steps.SCC),
    "off": steps.NOTHING,
    "null": steps.NOTHING,
    "src_shared_base": steps.LDS_APERTURE,
    "src_private_base": steps.SCRATCH_APERTURE,
    "src_flat_scratch_base_lo": steps.FLAT_SCRATCH_BASE,  # An operand of 64 bits gets all of it.
    "src_flat_scratch_base_hi": steps.FLAT_SCRATCH_BASE >> 32,
}


@dataclass(frozen=True)
class ParsedOperand:
    """An operand as it is written. The bits of a number depend on the type that it is read as."""

    value: Operand | int | float
    is_negated: bool = False
    is_absolute: bool = False
    extends_sign: bool = False
    is_64_bit_literal: bool = False  # LLVM says so only where the number would also fit in 32 bits

    @property
    def untyped(self) -> Operand:
        """The operand with no type applied: its registers, or its constant as a 32-bit word."""
        return self.value if isinstance(self.value, Operand) else self.read_as("U32")

    @property
    def integer(self) -> int:
        """The operand's number, for an instruction that is modelled only with a constant there."""
        if not isinstance(self.value, int):
            raise NotModelledError("with a register")
        return self.value

    @property
    def signed_16_bits(self) -> int:
        """The operand's number as a 16-bit integer with a sign. LLVM prints it without one."""
        return (self.integer + 0x8000) % 0x10000 - 0x8000

    def read_as(self, row_type: str) -> Operand:
        """Return the operand as an input of one of the tables' types, such as `F32`."""
        width = width_of(row_type)
        words = 2 if width == 64 else 1
        if not isinstance(self.value, Operand):
            bits = int(self.value) if self.is_64_bit_literal else _bits_of(self.value, row_type)
            operand = steps.constant(bits, words)
        elif self.value.source == steps.Source.ABSENT:
            operand = steps.constant(0, words)
        else:
            operand = self.value

        if (self.is_negated or self.is_absolute) and not row_type.startswith(("F", "B")):
            raise NotModelledError("with a sign modifier")
        if row_type == "MASK" and operand.number >= steps.FIRST_VGPR:
            raise NotModelledError("with a VGPR for a mask")
        sign_bit = 1 << (min(width, 32) - 1)
        return operand._replace(
            meaning=meaning_of(row_type),
            bits=min(operand.bits, width),
            extends_sign=self.extends_sign,
            cleared_sign=sign_bit if self.is_absolute else 0,
            flipped_sign=sign_bit if self.is_negated else 0,
        )


@dataclass
class Instruction:
    """A parsed instruction.

    The function that lowers it takes each modifier that it handles out of `modifiers`. If one is left
    over, that form of the instruction is not modelled.
    """

    text: str
    name: str  # the mnemonic, without the encoding
    encoding: str  # a suffix such as `_e32`, if the instruction has several encodings
    operands: list[ParsedOperand] = field(default_factory=list)
    modifiers: dict[str, str] = field(default_factory=dict)

    def take_flag(self, name: str) -> bool:
        """Remove a modifier such as `clamp`, and return whether it was there."""
        return self.modifiers.pop(name, None) is not None

    def take_number(self, name: str, default: int = 0) -> int:
        """Remove a modifier such as `offset:16`, and return its number."""
        return int(self.modifiers.pop(name), 0) if name in self.modifiers else default

    def take_numbers(self, name: str, default: list[int]) -> list[int]:
        """Remove a modifier such as `op_sel:[0,1]`, and return its numbers."""
        text = self.modifiers.pop(name, None)
        return default if text is None else [int(number) for number in text[1:-1].split(",")]

    def ignore(self, *names: str) -> None:
        """Remove modifiers that have no effect in the model."""
        for name in names:
            self.modifiers.pop(name, None)


def width_of(row_type: str) -> int:
    """Return the size in bits of one of the tables' types."""
    return 64 if row_type == "MASK" else int(row_type[-2:])


def parse(text: str) -> Instruction:
    """Split an instruction into its mnemonic, operands and modifiers.

    A token that is no known operand counts as a modifier, which no lowering will take.
    """
    mnemonic, *tokens = _TOKEN.findall(text)
    match = _ENCODING.fullmatch(mnemonic)
    assert match is not None
    instruction = Instruction(text, match[1], match[2] or "")
    for token in tokens:
        if (operand := _parse_operand(token)) is not None:
            instruction.operands.append(operand)
        elif modifier := _MODIFIER.fullmatch(token):
            instruction.modifiers[modifier[1]] = modifier[2] or modifier[3] or ""
        else:
            instruction.modifiers[token] = ""
    return instruction


@functools.lru_cache(maxsize=1 << 14)
def _parse_operand(token: str) -> ParsedOperand | None:
    wrappers = set()
    while wrapped := _WRAPPED.fullmatch(token):
        wrapper, token = (group for group in wrapped.groups() if group)
        wrappers.add(_WRAPPER_SIGNS.get(wrapper, wrapper))
    value = _parse_value(token)
    if value is None:
        return None
    return ParsedOperand(
        value,
        is_negated="neg" in wrappers,
        is_absolute="abs" in wrappers,
        extends_sign="sext" in wrappers,
        is_64_bit_literal="lit64" in wrappers,
    )


def _parse_value(token: str) -> Operand | int | float | None:
    if match := _REGISTER.fullmatch(token):
        file, single, half, first, last = match.groups()
        if single is None:
            return register(_FIRST_REGISTERS[file] + int(first), int(last) - int(first) + 1)
        whole = register(_FIRST_REGISTERS[file] + int(single))
        if half is None:
            return whole
        return whole.field(16 if half == "h" else 0, 16)
    if _INTEGER.fullmatch(token):
        return int(token, 0)
    if _FLOAT.fullmatch(token):
        return float(token)
    return _NAMED_VALUES.get(token)


def _bits_of(number: int | float, row_type: str) -> int:
    """Return the bits that the hardware makes of a constant, for an input of the given type."""
    if isinstance(number, float):
        if width_of(row_type) == 64:
            packed = struct.pack("<d", number)
        elif row_type in ("F16", "B16"):
            packed = struct.pack("<e", number)
        elif row_type == "BF16":
            packed = struct.pack("<f", number)[2:]
        else:
            packed = struct.pack("<f", number)
        return int.from_bytes(packed, "little")
    is_32_bit_literal = 64 < number < 1 << 32  # A smaller number is an inline constant.
    if is_32_bit_literal and row_type == "F64":
        return number << 32
    if is_32_bit_literal and row_type == "I64":
        return signed_32_bits(number)
    return number


def signed_32_bits(word: int) -> int:
    """Return a 32-bit word as a signed integer."""
    return (word ^ 1 << 31) - (1 << 31)
