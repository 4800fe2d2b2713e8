"""A C header with an op's arguments and launches, so that host code cannot drift from the kernels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.common.kernel import Kernel
from krepro.descriptors.base import Description
from krepro.descriptors.c_headers import launch_functions
from krepro.descriptors.c_headers.launch_functions import Start
from krepro.descriptors.c_headers.structs import Struct, identifier
from krepro.model.lock import BuiltObject

FIRST_LINE = "/* Written by krepro from the code objects. Do not edit. */"
_OPENING = f"""\
{FIRST_LINE}
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#pragma pack(push, 1)"""


@dataclass
class _Users:
    """The objects whose kernel takes one struct."""

    example: str
    starts: dict[int, list[Start]] = field(default_factory=dict)  # by the kernel's first, second...


def header(description: Description) -> bytes:
    declared = description.op.contract.kernels
    objects = {target: len(lock.objects) for target, lock in description.locks.items()}
    structs = [_OPENING]
    functions = []
    for position, variants in _variants(description).items():
        stem = description.stem
        if position > 0:
            stem += f"_{declared[position].role if position < len(declared) else position}"
        for number, (struct, users) in enumerate(variants.items(), start=1):
            ending = f"_{number}" if len(variants) > 1 else ""
            name = identifier(f"{stem}_args{ending}")
            structs += ["", f"/* As in {re.sub(r'[^A-Za-z0-9_./-]', '_', users.example)} */"]
            structs += struct.lines(name)
            for time, starts in users.starts.items():
                function = identifier(f"{stem}_launch{time if time > 1 else ''}{ending}")
                functions += [
                    "",
                    *launch_functions.function(function, name, struct, starts, objects),
                ]
    if functions:
        functions[:0] = ["", launch_functions.SHARED]
    return "\n".join([*structs, "", "#pragma pack(pop)", *functions, ""]).encode()


def _variants(description: Description) -> dict[int, dict[Struct, _Users]]:
    """By a kernel's position in its object."""
    kernels = list(_kernels(description))
    # A lock of the first release has no names, and then takes those of another target.
    names = {
        (position, kernel.arguments): built.parameters_of(kernel)
        for _, built, position, kernel in kernels
        if built.parameters_of(kernel)
    }
    declared = description.op.contract.kernels
    variants: dict[int, dict[Struct, _Users]] = {}
    for target, built, position, kernel in kernels:
        parameters = declared[position].parameters if position < len(declared) else None
        if parameters is None or len(parameters) != len(kernel.arguments):
            parameters = names.get((position, kernel.arguments))
        struct = Struct(kernel.arguments, built.parameters_of(kernel) or parameters)
        users = variants.setdefault(position, {}).setdefault(
            struct, _Users(f"{target}/{built.name}")
        )
        orders = (at for at, each in enumerate(built.launches, 1) if each.symbol == kernel.symbol)
        for time, order in enumerate(orders, start=1):
            start = Start(target, built.name, built.launches[order - 1], order)
            users.starts.setdefault(time, []).append(start)
    return variants


def _kernels(description: Description) -> Iterator[tuple[str, BuiltObject, int, Kernel]]:
    for target in description.locks:
        for built in description.objects(target):
            for position, kernel in enumerate(built.kernels):
                yield target, built, position, kernel
