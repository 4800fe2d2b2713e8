"""Work out the kernel parameters that one of FlyDSL's values is lowered to.

A tensor, for example, becomes a pointer and a struct with the run-time parts of its layout.
"""

import re

from krepro.common.launch import SCALAR_BYTES, Parameter
from krepro.worker.adapters.flydsl.capture import TracedArgument

# A layout is written `shape:stride`. Each leaf is a number, or `?` if it is given at run time.
_LAYOUT = re.compile(r"([(),\d]*(?:\?(?:\{[^}]*\})?[(),\d]*)*):([(),\d?{].*)")
_LEAF = re.compile(r"\?(?:\{[^}]*\})?|\d+")
_SCALAR_ALIASES = {"i1": "bool", "index": "i64"}


class UnknownTypeError(Exception):
    """An argument has a type that a launch cannot record. A launch's `gap` stores this class's name."""


def lower_argument(argument: TracedArgument, lowered_types: list[str]) -> list[Parameter]:
    """Return an argument's parameters, given the MLIR types that FlyDSL's passes lower it to.

    A static layout is lowered to nothing, so it gets no parameter.
    """
    parameters = []
    for index, mlir_type in enumerate(lowered_types):
        name = argument.name
        if index:
            name += "_layout" if len(lowered_types) == 2 else f"_{index}"
        scalars = _scalar_types(mlir_type)
        if mlir_type.startswith(("!llvm.struct", "vector")):
            members = tuple(zip(_member_names(argument.type, len(scalars)), scalars, strict=True))
        else:
            scalar = scalars[0].replace("i", "u") if argument.is_unsigned else scalars[0]
            members = (("", scalar),)
        parameters.append(Parameter(name, members))
    return parameters


def flat_member_index(struct_type: str, position: list[int]) -> int:
    """Return the index that a member of a nested struct has among all of the struct's scalars."""
    flat_index = 0
    for index in position:
        fields = _field_types(struct_type)
        flat_index += sum(len(_scalar_types(field)) for field in fields[:index])
        struct_type = fields[index]
    return flat_index


def _scalar_types(mlir_type: str) -> list[str]:
    """Return the scalars that an MLIR type consists of, by the names that a launch uses."""
    if mlir_type.startswith(("!llvm.struct", "struct")):
        scalars = []
        for field in _field_types(mlir_type):
            scalars += _scalar_types(field)
        return scalars
    if vector := re.fullmatch(r"vector<(\d+)x(\w+)>", mlir_type):
        return _scalar_types(vector[2]) * int(vector[1])
    if mlir_type.startswith(("!fly.ptr", "!llvm.ptr", "ptr")):
        return ["ptr"]
    scalar = _SCALAR_ALIASES.get(mlir_type, mlir_type)
    if scalar not in SCALAR_BYTES:
        raise UnknownTypeError(mlir_type)
    return [scalar]


def _field_types(struct_type: str) -> list[str]:
    """Return the types of a struct's top-level fields."""
    fields = [""]
    depth = 0
    for character in struct_type[struct_type.index("(") + 1 : struct_type.rindex(")")]:
        if character in "(<":
            depth += 1
        elif character in ")>":
            depth -= 1
        if character == "," and depth == 0:
            fields.append("")
        else:
            fields[-1] += character
    return [field.strip() for field in fields if field]


def _member_names(flydsl_type: str, count: int) -> list[str]:
    """Return names for the `count` members of the struct that a FlyDSL type is lowered to.

    The struct of a layout holds its run-time extents and then its run-time strides, so
    `(?,8):(?{i64},1)` gives `shape0` and `stride0`. Any other struct gets numbered names.
    """
    type_parameters = re.sub(r"^!fly\.\w+<|, align<.*|>$", " ", flydsl_type)
    last_parameter = type_parameters.rpartition(", ")[2].strip()
    names = []
    if layout := _LAYOUT.search(last_parameter):
        for prefix, text in (("shape", layout[1]), ("stride", layout[2])):
            leaves = _LEAF.findall(text)
            names += [f"{prefix}{axis}" for axis, leaf in enumerate(leaves) if "?" in leaf]
    return names if len(names) == count else [f"value{index}" for index in range(count)]
