"""A C header with an op's argument structs, so that host code cannot drift from the kernels.

Offsets and sizes are the objects'. Names and types are those that `op.yaml` declares, if it does.
"""

import re
from collections.abc import Iterator

from krepro.common.kernel import Argument
from krepro.model.contract import Parameter
from krepro.operations.shards.describe import Description

_C_TYPES = {"ptr": "void *", "f32": "float ", "f64": "double "}
_C_TYPES |= {
    f"{a}{bits}": f"{b}int{bits}_t " for a, b in (("i", ""), ("u", "u")) for bits in (8, 16, 32, 64)
}
_KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char class const continue default delete do
    double else enum explicit export extern false float for friend goto if inline int long namespace
    new not operator or private protected public register restrict return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while xor""".split()
)


def header(description: Description) -> bytes:
    declared = description.op.contract.kernels
    layouts: dict[int, dict[tuple[Argument, ...], str]] = {}  # by the kernel's position
    for target in description.records:
        for built in description.objects(target):
            for position, kernel in enumerate(built.kernels):
                layouts.setdefault(position, {}).setdefault(
                    kernel.arguments, f"{target}/{built.name}"
                )
    lines = ["/* Written by krepro from the code objects. Do not edit. */", "#pragma once", ""]
    lines += [f"#include <{name}.h>" for name in ("assert", "stddef", "stdint")]
    lines += ["", "#pragma pack(push, 1)"]
    for position, variants in layouts.items():
        known = declared[position] if position < len(declared) else None
        role = "" if position == 0 else f"_{known.role if known else position}"
        for number, (arguments, example) in enumerate(variants.items(), start=1):
            name = _identifier(
                f"{description.stem}{role}_args{f'_{number}' if len(variants) > 1 else ''}"
            )
            lines += ["", f"/* As in {re.sub(r'[^A-Za-z0-9_./-]', '_', example)} */"]
            lines += _struct(name, arguments, known.parameters if known else None)
    return "\n".join([*lines, "", "#pragma pack(pop)", ""]).encode()


def _struct(
    name: str, arguments: tuple[Argument, ...], parameters: tuple[Parameter, ...] | None
) -> Iterator[str]:
    if parameters is not None and len(parameters) != len(arguments):
        parameters = None  # a stale target that is not selected
    members, offsets, end = [], dict[str, int](), 0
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
        offsets[member], end = argument.offset, argument.offset + argument.size
    if not members:
        yield "/* No struct: it takes no argument. */"
        return
    yield from (f"typedef struct {name} {{", *(f"  {member}" for member in members), f"}} {name};")
    for member, offset in offsets.items():
        yield f'static_assert(offsetof({name}, {member}) == {offset}, "{member} has moved");'
    yield f'static_assert(sizeof({name}) == {end}, "the size has changed");'


def _member(name: str, argument: Argument, parameter: Parameter | None) -> str:
    if parameter is None:
        if argument.kind == "global_buffer" and argument.size == 8:
            return f"void *{name};"
        is_word = argument.size in (1, 2, 4, 8)
        return (
            f"uint{argument.size * 8}_t {name};" if is_word else f"uint8_t {name}[{argument.size}];"
        )
    fields = " ".join(
        f"{_C_TYPES[kind]}{_identifier(field or name)};" for field, kind in parameter.members
    )
    return f"struct {{ {fields} }} {name};" if parameter.members[0][0] else fields


def _identifier(text: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", text)
    return f"{word}_" if word in _KEYWORDS else word
