"""A kernel's arguments as a C struct. Offsets and sizes are the object's own."""

import re
from collections.abc import Iterator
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
    """One list of arguments, with their names and types where those are known."""

    arguments: tuple[Argument, ...]
    parameters: tuple[Parameter, ...] | None

    @property
    def obstacle(self) -> str | None:
        """Why C cannot have it."""
        end = 0
        for argument in self.arguments:
            if argument.offset < end or argument.size < 1:
                return "these arguments overlap"
            end = argument.offset + argument.size
        return None if self.arguments else "it takes no argument"

    def members(self) -> list[str]:
        members: list[str] = []
        for position, argument in enumerate(self.arguments):
            name = self.parameters[position].name if self.parameters else argument.name
            member = identifier(name or f"argument{position}")
            while member in members:
                member += f"_{position}"
            members.append(member)
        return members

    def paths(self) -> list[str]:
        """How C reaches each scalar in it, in their order."""
        return [
            f"{member}.{identifier(field)}" if field else member
            for member, parameter in zip(self.members(), self.parameters or (), strict=False)
            for field, _ in parameter.members
        ]

    def lines(self, name: str) -> Iterator[str]:
        if self.obstacle:
            yield f"/* No struct: {self.obstacle}. */"
            return
        members = dict(zip(self.members(), self.arguments, strict=True))
        yield f"typedef struct {name} {{"
        end = 0
        for position, (member, argument) in enumerate(members.items()):
            if argument.offset > end:
                yield f"  uint8_t _gap{end}[{argument.offset - end}];"
            yield "  " + _member(
                member, argument, self.parameters[position] if self.parameters else None
            )
            end = argument.offset + argument.size
        yield f"}} {name};"
        for member, argument in members.items():
            yield f'static_assert(offsetof({name}, {member}) == {argument.offset}, "{member} has moved");'
        yield f'static_assert(sizeof({name}) == {end}, "the size has changed");'


def _member(name: str, argument: Argument, parameter: Parameter | None) -> str:
    if parameter is None:
        if argument.kind == "global_buffer" and argument.size == 8:
            return f"void *{name};"
        if argument.size in (1, 2, 4, 8):
            return f"uint{argument.size * 8}_t {name};"
        return f"uint8_t {name}[{argument.size}];"
    fields = " ".join(
        f"{_C_TYPES[kind]}{identifier(field or name)};" for field, kind in parameter.members
    )
    return f"struct {{ {fields} }} {name};" if parameter.members[0][0] else fields


def identifier(text: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", text)
    return f"{word}_" if word in _KEYWORDS else word
