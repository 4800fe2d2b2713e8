"""The arguments that one of FlyDSL's values becomes. A tensor is a pointer, and a struct of its layout."""

import re

from krepro.common.launch import SCALAR_BYTES, Parameter
from krepro.worker.adapters.flydsl.capture import Value

_LAYOUT = re.compile(r"([(),\d]*(?:\?(?:\{[^}]*\})?[(),\d]*)*):([(),\d?{].*)")
_LEAF = re.compile(r"\?(?:\{[^}]*\})?|\d+")
_OTHER_SPELLINGS = {"i1": "bool", "index": "i64"}


class UnknownTypeError(Exception):
    """An argument is of a type that a launch cannot record."""


def parameters_of(value: Value, lowered: list[str]) -> list[Parameter]:
    """`lowered` are the types that FlyDSL's own passes give it. A static layout gets none."""
    parameters = []
    for number, kind in enumerate(lowered):
        name = value.name
        if number:
            name += "_layout" if len(lowered) == 2 else f"_{number}"
        kinds = _scalars(kind)
        if kind.startswith(("!llvm.struct", "vector")):
            members = tuple(zip(_member_names(value.type, len(kinds)), kinds, strict=True))
        else:
            members = (("", kinds[0].replace("i", "u") if value.is_unsigned else kinds[0]),)
        parameters.append(Parameter(name, members))
    return parameters


def member_at(struct: str, position: list[int]) -> int:
    """The number among all of a nested struct's scalars of the one at that position."""
    before = 0
    for index in position:
        fields = _fields(struct)
        before += sum(len(_scalars(each)) for each in fields[:index])
        struct = fields[index]
    return before


def _scalars(kind: str) -> list[str]:
    if kind.startswith(("!llvm.struct", "struct")):
        return [scalar for each in _fields(kind) for scalar in _scalars(each)]
    if vector := re.fullmatch(r"vector<(\d+)x(\w+)>", kind):
        return _scalars(vector[2]) * int(vector[1])
    if kind.startswith(("!fly.ptr", "!llvm.ptr", "ptr")):
        return ["ptr"]
    if _OTHER_SPELLINGS.get(kind, kind) not in SCALAR_BYTES:
        raise UnknownTypeError(kind)
    return [_OTHER_SPELLINGS.get(kind, kind)]


def _fields(struct: str) -> list[str]:
    fields = [""]
    depth = 0
    for character in struct[struct.index("(") + 1 : struct.rindex(")")]:
        depth += (character in "(<") - (character in ")>")
        if character == "," and not depth:
            fields.append("")
        else:
            fields[-1] += character
    return [each.strip() for each in fields if each]


def _member_names(kind: str, count: int) -> list[str]:
    """A layout such as `(?,8):(?{i64},1)` has its run-time extents first, and then its strides."""
    names = []
    layout = _LAYOUT.search(
        re.sub(r"^!fly\.\w+<|, align<.*|>$", " ", kind).rpartition(", ")[2].strip()
    )
    for word, part in zip(("shape", "stride"), layout.groups() if layout else (), strict=False):
        names += [f"{word}{axis}" for axis, leaf in enumerate(_LEAF.findall(part)) if "?" in leaf]
    return names if len(names) == count else [f"value{number}" for number in range(count)]
