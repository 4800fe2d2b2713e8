"""A C header with an op's argument structs, so that host code cannot drift from the kernels.

Offsets and sizes are the objects'. Names and types are those that `op.yaml` declares, if it does.
"""

import re
from collections.abc import Iterator

from krepro.common.kernel import Argument
from krepro.model.contract import Parameter
from krepro.operations.descriptions.base import Description

_C_TYPES = {
    "ptr": "void *", "f32": "float ", "f64": "double ",
    "i8": "int8_t ", "i16": "int16_t ", "i32": "int32_t ", "i64": "int64_t ",
    "u8": "uint8_t ", "u16": "uint16_t ", "u32": "uint32_t ", "u64": "uint64_t ",
}  # fmt: skip
FIRST_LINE = "/* Written by krepro from the code objects. Do not edit. */"
_OPENING = f"""\
{FIRST_LINE}
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#pragma pack(push, 1)"""
_KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char class const continue default delete do
    double else enum explicit export extern false float for friend goto if inline int long namespace
    new not operator or private protected public register restrict return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while xor""".split()
)


def header(description: Description) -> bytes:
    declared = description.op.contract.kernels
    lines = [_OPENING]
    for position, variants in _layouts(description).items():
        known = declared[position] if position < len(declared) else None
        stem = description.stem
        if position > 0:
            stem += f"_{known.role if known else position}"
        for number, (arguments, example) in enumerate(variants.items(), start=1):
            name = f"{stem}_args_{number}" if len(variants) > 1 else f"{stem}_args"
            lines += ["", f"/* As in {re.sub(r'[^A-Za-z0-9_./-]', '_', example)} */"]
            lines += _struct(_identifier(name), arguments, known.parameters if known else None)
    return "\n".join([*lines, "", "#pragma pack(pop)", ""]).encode()


def _layouts(description: Description) -> dict[int, dict[tuple[Argument, ...], str]]:
    """By a kernel's position in its object: each list of arguments, with one object that has it."""
    layouts: dict[int, dict[tuple[Argument, ...], str]] = {}
    for target in description.locks:
        for built in description.objects(target):
            for position, kernel in enumerate(built.kernels):
                variants = layouts.setdefault(position, {})
                variants.setdefault(kernel.arguments, f"{target}/{built.name}")
    return layouts


def _struct(
    name: str, arguments: tuple[Argument, ...], parameters: tuple[Parameter, ...] | None
) -> Iterator[str]:
    if parameters is not None and len(parameters) != len(arguments):
        parameters = None  # a stale target that is not selected
    members = []
    offsets: dict[str, int] = {}
    end = 0
    for position, argument in enumerate(arguments):
        if argument.offset < end or argument.size < 1:
            yield "/* No struct: these arguments overlap. */"
            return
        if argument.offset > end:
            members.append(f"uint8_t _gap{end}[{argument.offset - end}];")
        parameter = parameters[position] if parameters else None
        member = _identifier(
            parameter.name if parameter else argument.name or f"argument{position}"
        )
        while member in offsets:
            member += f"_{position}"
        members.append(_member(member, argument, parameter))
        offsets[member] = argument.offset
        end = argument.offset + argument.size
    if not members:
        yield "/* No struct: it takes no argument. */"
        return
    yield f"typedef struct {name} {{"
    yield from (f"  {member}" for member in members)
    yield f"}} {name};"
    for member, offset in offsets.items():
        yield f'static_assert(offsetof({name}, {member}) == {offset}, "{member} has moved");'
    yield f'static_assert(sizeof({name}) == {end}, "the size has changed");'


def _member(name: str, argument: Argument, parameter: Parameter | None) -> str:
    if parameter is None:
        if argument.kind == "global_buffer" and argument.size == 8:
            return f"void *{name};"
        if argument.size in (1, 2, 4, 8):
            return f"uint{argument.size * 8}_t {name};"
        return f"uint8_t {name}[{argument.size}];"
    fields = " ".join(
        f"{_C_TYPES[kind]}{_identifier(field or name)};" for field, kind in parameter.members
    )
    return f"struct {{ {fields} }} {name};" if parameter.members[0][0] else fields


def _identifier(text: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", text)
    return f"{word}_" if word in _KEYWORDS else word
