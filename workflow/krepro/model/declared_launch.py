"""The keys of one item of `kernels` in `op.yaml` that say how that kernel is called and launched."""

from dataclasses import dataclass

from krepro.common import expression
from krepro.common.expression import Expression
from krepro.common.launch import SCALAR_BYTES, Parameter, Sizes, is_integer
from krepro.errors import FormatError
from krepro.formats.yaml_text import Node
from krepro.model.spelling import suggest

_PARTS = {"grid": 3, "block": 3, "cluster": 3, "dynamic_lds": 1, "when": 1}  # each with its length


@dataclass(frozen=True, slots=True)
class DeclaredLaunch:
    """What op.yaml says. Its expressions may also name the fields of the spec."""

    parameters: tuple[Parameter, ...] | None
    parts: dict[str, Sizes]  # those that it has, named as in `Launch.parts`
    host: tuple[Parameter, ...]
    order: int | None  # among the object's launches, from 1


def read(kernel: Node) -> DeclaredLaunch:
    keys = kernel.value
    host = _parameters(kernel["host"]) if "host" in keys else ()
    for each in host:
        if not is_integer(each.members[0][1]):
            raise kernel["host"].error(f"host.{each.name} must be of an integer type, such as i32")
    return DeclaredLaunch(
        parameters=_parameters(kernel["arguments"]) if "arguments" in keys else None,
        parts={name: _part(name, kernel[name]) for name in _PARTS if name in keys},
        host=host,
        order=kernel["order"].value if "order" in keys else None,
    )


def _part(name: str, node: Node) -> Sizes:
    """A missing y or z is 1."""
    items = node.value if isinstance(node.value, list) else [node]
    if len(items) > _PARTS[name]:
        raise node.error(
            f"{name} has more than {_PARTS[name]} sizes; put one with a comma in quotes"
        )
    sizes = [_expression(name, item) for item in items]
    return (*sizes, *[1] * (_PARTS[name] - len(sizes)))


def _expression(name: str, node: Node) -> Expression:
    try:
        return expression.read(str(node.value))
    except FormatError as error:
        raise node.error(f"{name}: {error}; correct it, and quote one that has a comma") from None


def _parameters(node: Node) -> tuple[Parameter, ...]:
    return tuple(_parameter(name, item) for name, item in node.value.items())


def _parameter(name: str, node: Node) -> Parameter:
    members: dict[str, Node] = node.value if isinstance(node.value, dict) else {"": node}
    for word in (name, *filter(None, members)):
        if not (word.isascii() and word.isidentifier()):
            raise node.error(f"the argument name {word!r} must be a C identifier")
    for member in members.values():
        if member.value not in SCALAR_BYTES:
            raise member.error(f"{name}: unknown type; {suggest(member.value, SCALAR_BYTES)}")
    return Parameter(name, tuple((key, member.value) for key, member in members.items()))
