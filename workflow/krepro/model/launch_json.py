"""Converts a launch to and from the JSON that locks, manifests and `--json` output use.

An unknown part is null, and a part that has its default value is left out.
"""

from typing import Any

from krepro.common import Json, expression
from krepro.common.expression import Expression
from krepro.common.launch import SCALAR_BYTES, Launch, Parameter, Sizes
from krepro.errors import FormatError
from krepro.formats.json_text import member

_DEFAULT_PARTS = Launch("").parts
_SCALAR_PARTS = ("dynamic_lds", "when")  # the other parts are lists of x, y and z


def write(launch: Launch) -> Json:
    """Return the JSON form of a launch."""
    keys: Json = {"symbol": launch.symbol, "arguments": None}
    if launch.parameters is not None:
        keys["arguments"] = _write_parameters(launch.parameters)
    for name, part in launch.parts.items():
        if part is None:
            keys[name] = None
        elif part != _DEFAULT_PARTS[name]:
            sizes = [_write_size(size) for size in part]
            keys[name] = sizes[0] if name in _SCALAR_PARTS else sizes
    optional = {
        "host": _write_parameters(launch.host),
        "passed": [list(pair) for pair in launch.passed],
        "source_names": list(launch.source_names),
        "in_a_loop": launch.is_in_a_loop,
        "gap": launch.gap,
        "launcher_sha256": launch.launcher_sha256,
    }
    return keys | {key: value for key, value in optional.items() if value}


def _write_size(size: Expression) -> int | str:
    return size if isinstance(size, int) else expression.as_text(size)


def _write_parameters(parameters: tuple[Parameter, ...]) -> list[Any]:
    """Return a `[name, type]` pair for each parameter. A struct's type is a list of such pairs.

    They are not a mapping, because their order matters and a digest sorts a mapping's keys.
    """
    pairs: list[Any] = []
    for parameter in parameters:
        member_name, kind = parameter.members[0]
        if member_name:
            pairs.append([parameter.name, [list(pair) for pair in parameter.members]])
        else:
            pairs.append([parameter.name, kind])
    return pairs


def read(keys: Any) -> Launch:
    """Parse the JSON form of a launch. Raise FormatError if it is malformed."""
    arguments = member(keys, "arguments", list | None)
    launch = Launch(
        symbol=member(keys, "symbol", str),
        parameters=None if arguments is None else tuple(map(_read_parameter, arguments)),
        host=tuple(map(_read_parameter, member(keys, "host", list | None) or ())),
        passed=tuple(map(_read_pair, member(keys, "passed", list | None) or ())),
        source_names=tuple(map(str, member(keys, "source_names", list | None) or ())),
        is_in_a_loop=keys.get("in_a_loop") is True,
        gap=member(keys, "gap", str | None),
        launcher_sha256=member(keys, "launcher_sha256", str | None),
    )
    for name in _DEFAULT_PARTS:
        if name in keys:
            launch = launch.with_part(name, _read_part(keys, name))
    return launch


def _read_part(keys: Json, name: str) -> Sizes | None:
    if keys[name] is None:
        return None
    if name in _SCALAR_PARTS:
        return (_read_size(keys[name]),)
    sizes = member(keys, name, list)
    if len(sizes) != 3:
        raise FormatError(f"lacks a valid {name!r}")
    return tuple(map(_read_size, sizes))


def _read_size(size: Any) -> Expression:
    return size if type(size) is int else expression.read(str(size))


def _read_parameter(item: Any) -> Parameter:
    match item:
        case [str(name), str(kind)]:
            members: tuple[tuple[str, str], ...] = (("", kind),)
        case [str(name), [_, *_] as pairs]:
            members = tuple(map(_read_pair, pairs))
        case _:
            raise FormatError("has a malformed argument in a launch")
    if any(kind not in SCALAR_BYTES for _, kind in members):
        raise FormatError("has an argument of an unknown type in a launch")
    return Parameter(name, members)


def _read_pair(item: Any) -> tuple[str, str]:
    match item:
        case [str(first), str(second)]:
            return first, second
    raise FormatError("has a malformed launch")
