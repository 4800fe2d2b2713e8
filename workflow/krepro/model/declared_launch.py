"""Reads the arguments and the launch that one item of `kernels` in `op.yaml` declares."""

from dataclasses import dataclass

from krepro.common import expression
from krepro.common.expression import Expression
from krepro.common.launch import SCALAR_BYTES, Parameter, Sizes, is_integer
from krepro.errors import FormatError
from krepro.formats.yaml_text import Node
from krepro.model.spelling import suggest

_PART_LENGTHS = {"grid": 3, "block": 3, "cluster": 3, "dynamic_lds": 1, "when": 1}


@dataclass(frozen=True, slots=True)
class DeclaredLaunch:
    """A kernel's launch as op.yaml declares it. Its expressions may still name fields of the spec."""

    parameters: tuple[Parameter, ...] | None
    parts: dict[str, Sizes]  # only the declared parts, named as in `Launch.parts`
    host: tuple[Parameter, ...]
    order: int | None  # the position among the object's launches, counted from 1


def read(kernel: Node) -> DeclaredLaunch:
    """Read the launch keys of one item of `kernels`."""
    keys = kernel.value
    host = _read_parameters(kernel["host"]) if "host" in keys else ()
    for parameter in host:
        _, kind = parameter.members[0]
        if not is_integer(kind):
            raise kernel["host"].error(
                f"host.{parameter.name} must be of an integer type, such as i32"
            )
    return DeclaredLaunch(
        parameters=_read_parameters(kernel["arguments"]) if "arguments" in keys else None,
        parts={name: _read_part(name, kernel[name]) for name in _PART_LENGTHS if name in keys},
        host=host,
        order=kernel["order"].value if "order" in keys else None,
    )


def _read_part(name: str, node: Node) -> Sizes:
    """Read the sizes of a part such as `grid`, and fill a missing y or z with 1."""
    items = node.value if isinstance(node.value, list) else [node]
    length = _PART_LENGTHS[name]
    if len(items) > length:
        raise node.error(
            f"{name} has more than {length} sizes; if an expression has a comma, put it in quotes"
        )
    sizes = tuple(_read_expression(name, item) for item in items)
    return sizes + (1,) * (length - len(sizes))


def _read_expression(name: str, node: Node) -> Expression:
    try:
        return expression.read(str(node.value))
    except FormatError as error:
        raise node.error(
            f"{name}: {error}; correct the expression, and put it in quotes if it has a comma"
        ) from None


def _read_parameters(node: Node) -> tuple[Parameter, ...]:
    return tuple(_read_parameter(name, item) for name, item in node.value.items())


def _read_parameter(name: str, node: Node) -> Parameter:
    """Read a scalar type, or a mapping of a struct's members to their types."""
    members: dict[str, Node] = node.value if isinstance(node.value, dict) else {"": node}
    member_names = [member_name for member_name in members if member_name]
    for identifier in (name, *member_names):
        if not (identifier.isascii() and identifier.isidentifier()):
            raise node.error(f"the argument name {identifier!r} must be a C identifier")
    for member in members.values():
        if member.value not in SCALAR_BYTES:
            raise member.error(f"{name}: unknown type; {suggest(member.value, SCALAR_BYTES)}")
    return Parameter(name, tuple((key, member.value) for key, member in members.items()))
