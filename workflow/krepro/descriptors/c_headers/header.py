"""Generate an op's C header, so that host code cannot drift from its kernels' arguments and launches."""

import re
from dataclasses import dataclass, field

from krepro.common.kernel import Kernel
from krepro.descriptors.base import Description
from krepro.descriptors.c_headers import launch_functions
from krepro.descriptors.c_headers.launch_functions import ObjectLaunch
from krepro.descriptors.c_headers.structs import Struct, identifier
from krepro.model.lock import BuiltObject

_OPENING = """\
/* Written by krepro from the code objects. Do not edit. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#pragma pack(push, 1)"""


@dataclass
class _StructUsers:
    """The objects whose kernel takes one struct, and their launches of that kernel."""

    example: str  # the first of these objects
    # An object may launch a kernel several times. The key is 1 for the first time, and so on.
    launches: dict[int, list[ObjectLaunch]] = field(default_factory=dict)


def generate_header(description: Description) -> bytes:
    """Return an op's header: a struct for each list of arguments, and a function for each launch."""
    declared = description.op.contract.kernels
    object_counts = {target: len(lock.objects) for target, lock in description.locks.items()}
    structs = [_OPENING]
    functions = []
    for position, variants in _group_by_struct(description).items():
        stem = description.stem
        if position > 0:
            role = declared[position].role if position < len(declared) else position
            stem += f"_{role}"
        for number, (struct, users) in enumerate(variants.items(), start=1):
            ending = f"_{number}" if len(variants) > 1 else ""
            name = identifier(f"{stem}_args{ending}")
            example = re.sub(r"[^A-Za-z0-9_./-]", "_", users.example)
            structs += ["", f"/* As in {example} */", *struct.lines(name)]
            for repetition, launches in users.launches.items():
                verb = "launch" if repetition == 1 else f"launch{repetition}"
                function = identifier(f"{stem}_{verb}{ending}")
                functions.append("")
                functions += launch_functions.function_lines(
                    function, name, struct, launches, object_counts
                )
    if functions:
        functions = ["", launch_functions.SHARED, *functions]
    return "\n".join([*structs, "", "#pragma pack(pop)", *functions, ""]).encode()


def _group_by_struct(description: Description) -> dict[int, dict[Struct, _StructUsers]]:
    """Return the distinct structs and their users, for each position of a kernel in its object."""
    kernels = _list_kernels(description)
    # A version 1 lock has no parameter names, so its kernels borrow the names from another target.
    names = {
        (position, kernel.arguments): built.parameters_of(kernel)
        for _, built, position, kernel in kernels
        if built.parameters_of(kernel)
    }
    declared = description.op.contract.kernels
    variants: dict[int, dict[Struct, _StructUsers]] = {}
    for target, built, position, kernel in kernels:
        parameters = declared[position].parameters if position < len(declared) else None
        if parameters is None or len(parameters) != len(kernel.arguments):
            parameters = names.get((position, kernel.arguments))
        struct = Struct(kernel.arguments, built.parameters_of(kernel) or parameters)
        structs = variants.setdefault(position, {})
        users = structs.setdefault(struct, _StructUsers(f"{target}/{built.name}"))
        repetition = 0
        for order, launch in enumerate(built.launches, start=1):
            if launch.symbol == kernel.symbol:
                repetition += 1
                launches = users.launches.setdefault(repetition, [])
                launches.append(ObjectLaunch(target, built.name, launch, order))
    return variants


def _list_kernels(description: Description) -> list[tuple[str, BuiltObject, int, Kernel]]:
    """Return each kernel that ships, with its target, its object and its position in the object."""
    kernels = []
    for target in description.locks:
        for built in description.objects(target):
            for position, kernel in enumerate(built.kernels):
                kernels.append((target, built, position, kernel))
    return kernels
