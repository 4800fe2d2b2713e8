"""Read one instruction as LLVM prints it."""

import re
import struct
from dataclasses import dataclass, field

from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import MissingError, Operand, register, treatment_of

_TOKEN = re.compile(r"(?:[^\s,(\[]|\([^)]*\)|\[[^\]]*\])+")
_WRAPPED = re.compile(r"(neg|abs|sext|lit)\((.*)\)|(-)([^\d].*)|(\|)(.*)\|")
_REGISTER = re.compile(r"(s|v|a|ttmp)(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")
_INTEGER = re.compile(r"-?(0x[\da-f]+|\d+)")
_REAL = re.compile(r"-?\d+\.\d+")
_MODIFIER = re.compile(r"(\w*)(?::(.*)|\((.*)\))?")
_ENCODING = re.compile(r"(.*?)(_e32|_e64|_sdwa|(?:_e64)?_dpp)?")

_FILES = {"s": 0, "ttmp": steps.FIRST_TTMP, "v": steps.FIRST_VGPR, "a": steps.FIRST_AGPR}
_PAIRS = {"vcc": steps.VCC, "exec": steps.EXEC, "flat_scratch": steps.FLAT_SCRATCH}
_NAMED = {
    **{name: register(number, 2) for name, number in _PAIRS.items()},
    **{f"{name}_lo": register(number) for name, number in _PAIRS.items()},
    **{f"{name}_hi": register(number + 1) for name, number in _PAIRS.items()},
    "m0": register(steps.M0),
    "src_scc": register(steps.SCC),
    "off": steps.NOTHING,
    "null": steps.NOTHING,
}
_APERTURES = {"src_shared_base": steps.LDS_APERTURE, "src_private_base": steps.SCRATCH_APERTURE}


@dataclass(frozen=True)
class Written:
    """An operand as it is written. What a number means depends on the type that is wanted."""

    value: Operand | int | float
    is_negated: bool = False
    is_absolute: bool = False
    extends_sign: bool = False

    @property
    def plain(self) -> Operand:
        """As registers, or as a word."""
        return self.value if isinstance(self.value, Operand) else self.read_as("U32")

    @property
    def integer(self) -> int:
        if not isinstance(self.value, int):
            raise MissingError("with a register")
        return self.value

    def read_as(self, kind: str) -> Operand:
        """`kind` is a type of the tables, such as `F32`."""
        width = width_of(kind)
        if isinstance(self.value, Operand):
            operand = self.value
            if operand.source == steps.Source.ABSENT:
                operand = steps.constant(0, 2 if width == 64 else 1)
        else:
            operand = steps.constant(_bits_of(self.value, kind), 2 if width >= 64 else 1)
        if (self.is_negated or self.is_absolute) and kind[0] not in "FB":
            raise MissingError("with a sign modifier")
        if kind == "MASK" and operand.number >= steps.FIRST_VGPR:
            raise MissingError("with a VGPR for a mask")
        sign = 1 << min(width, 32) - 1
        return operand._replace(
            treatment=treatment_of(kind),
            bits=min(operand.bits, width),
            extends_sign=self.extends_sign,
            clears=sign * self.is_absolute,
            flips=sign * self.is_negated,
        )


@dataclass
class Instruction:
    """Whatever lowers it takes its modifiers. One that is left over is not modelled."""

    name: str  # without the encoding
    encoding: str  # such as `_e32`, where it has several
    operands: list[Written] = field(default_factory=list)
    modifiers: dict[str, str] = field(default_factory=dict)

    def flag(self, name: str) -> bool:
        return self.modifiers.pop(name, None) is not None

    def ignore(self, *names: str) -> None:
        for name in names:
            self.flag(name)

    def number(self, name: str, default: int = 0) -> int:
        return int(self.modifiers.pop(name), 0) if name in self.modifiers else default

    def numbers(self, name: str, default: list[int]) -> list[int]:
        text = self.modifiers.pop(name, None)
        return default if text is None else [int(each) for each in text[1:-1].split(",")]


def width_of(kind: str) -> int:
    return 64 if kind == "MASK" else int(kind[-2:])


def parse(text: str) -> Instruction:
    mnemonic, *tokens = _TOKEN.findall(text)
    found = _ENCODING.fullmatch(mnemonic)
    assert found is not None
    instruction = Instruction(found[1], found[2] or "")
    for token in tokens:
        if (operand := _operand(token)) is not None:
            instruction.operands.append(operand)
        elif modifier := _MODIFIER.fullmatch(token):
            instruction.modifiers[modifier[1]] = modifier[2] or modifier[3] or ""
        else:
            instruction.modifiers[token] = ""
    return instruction


def _operand(token: str) -> Written | None:
    wrappers = set()
    while wrapped := _WRAPPED.fullmatch(token):
        wrapper, token = filter(None, wrapped.groups())
        wrappers.add({"-": "neg", "|": "abs"}.get(wrapper, wrapper))
    value = _value(token)
    if value is None:
        return None
    return Written(value, "neg" in wrappers, "abs" in wrappers, "sext" in wrappers)


def _value(token: str) -> Operand | int | float | None:
    if found := _REGISTER.fullmatch(token):
        file, single, half, first, last = found.groups()
        if single is None:
            return register(_FILES[file] + int(first), int(last) - int(first) + 1)
        whole = register(_FILES[file] + int(single))
        return whole.field(16 * (half == "h"), 16) if half else whole
    if _INTEGER.fullmatch(token):
        return int(token, 0)
    if _REAL.fullmatch(token):
        return float(token)
    return _NAMED.get(token, _APERTURES.get(token))


def _bits_of(number: int | float, kind: str) -> int:
    width = width_of(kind)
    if isinstance(number, float):
        code = "d" if width == 64 else "e" if kind in ("F16", "B16") else "f"
        bits = int.from_bytes(struct.pack(f"<{code}", number), "little")
        return bits >> 16 if kind == "BF16" else bits
    is_a_literal_word = 64 < number < 1 << 32  # a smaller number is an inline constant
    if is_a_literal_word and kind == "F64":
        return number << 32
    if is_a_literal_word and kind == "I64":
        return (number ^ 1 << 31) - (1 << 31)
    return number
