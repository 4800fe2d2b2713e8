"""Generate a C struct for a kernel's arguments, with the offsets and sizes that its object gives."""

import re
from dataclasses import dataclass

from krepro.common.kernel import Argument
from krepro.common.launch import Parameter

_C_TYPES = {
    "ptr": "void *", "bool": "uint8_t ", "f32": "float ", "f64": "double ",
    "f16": "uint16_t /* f16 */ ", "bf16": "uint16_t /* bf16 */ ",
    "i8": "int8_t ", "i16": "int16_t ", "i32": "int32_t ", "i64": "int64_t ",
    "u8": "uint8_t ", "u16": "uint16_t ", "u32": "uint32_t ", "u64": "uint64_t ",
}  # fmt: skip
_KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char class const continue default delete do
    double else enum explicit export extern false float for friend goto if inline int long namespace
    new not operator or private protected public register restrict return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while xor""".split()
)


@dataclass(frozen=True)
class Struct:
    """A kernel's arguments, with their names and types in the source if those are known."""

    arguments: tuple[Argument, ...]
    parameters: tuple[Parameter, ...] | None

    @property
    def obstacle(self) -> str | None:
        """The reason why no C struct can describe these arguments, or None if one can."""
        end = 0
        for argument in self.arguments:
            if argument.offset < end or argument.size < 1:
                return "these arguments overlap"
            end = argument.offset + argument.size
        return None if self.arguments else "it takes no argument"

    def members(self) -> list[str]:
        """Return a unique C identifier for each argument."""
        members: list[str] = []
        for position, argument in enumerate(self.arguments):
            name = self.parameters[position].name if self.parameters else argument.name
            member = identifier(name or f"argument{position}")
            while member in members:
                member += f"_{position}"
            members.append(member)
        return members

    def paths(self) -> list[str]:
        """Return the C member path of each scalar in the struct, such as `x_layout.shape0`."""
        paths = []
        for member, parameter in zip(self.members(), self.parameters or (), strict=False):
            for field, _ in parameter.members:
                paths.append(f"{member}.{identifier(field)}" if field else member)
        return paths

    def lines(self, name: str) -> list[str]:
        """Return the lines of the struct's definition, with static assertions of its layout."""
        if self.obstacle:
            return [f"/* No struct: {self.obstacle}. */"]
        members = dict(zip(self.members(), self.arguments, strict=True))
        lines = [f"typedef struct {name} {{"]
        end = 0
        for position, (member, argument) in enumerate(members.items()):
            if argument.offset > end:
                lines.append(f"  uint8_t _gap{end}[{argument.offset - end}];")
            parameter = self.parameters[position] if self.parameters else None
            lines.append("  " + _declare_member(member, argument, parameter))
            end = argument.offset + argument.size
        lines.append(f"}} {name};")
        for member, argument in members.items():
            is_in_place = f"offsetof({name}, {member}) == {argument.offset}"
            lines.append(f'static_assert({is_in_place}, "{member} has moved");')
        lines.append(f'static_assert(sizeof({name}) == {end}, "the size has changed");')
        return lines


def _declare_member(name: str, argument: Argument, parameter: Parameter | None) -> str:
    """Return a member's declaration. Without a parameter, its type follows from its size."""
    if parameter is None:
        if argument.kind == "global_buffer" and argument.size == 8:
            return f"void *{name};"
        if argument.size in (1, 2, 4, 8):
            return f"uint{argument.size * 8}_t {name};"
        return f"uint8_t {name}[{argument.size}];"
    fields = " ".join(
        f"{_C_TYPES[kind]}{identifier(field or name)};" for field, kind in parameter.members
    )
    first_field, _ = parameter.members[0]  # a scalar has one member, with no name
    return f"struct {{ {fields} }} {name};" if first_field else fields


def identifier(text: str) -> str:
    """Turn any text into an identifier that is valid in both C and C++."""
    word = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", text)
    return f"{word}_" if word in _KEYWORDS else word
