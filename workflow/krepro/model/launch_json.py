"""A launch as locks, manifests and `--json` have it. What is not known is null, and defaults are left out."""

from typing import Any

from krepro.common import Json, expression
from krepro.common.expression import Expression
from krepro.common.launch import SCALAR_BYTES, Launch, Parameter
from krepro.errors import FormatError
from krepro.formats.json_text import member

_DEFAULTS = Launch("").parts
_SINGLE = ("dynamic_lds", "when")


def write(launch: Launch) -> Json:
    known = launch.parameters
    keys: Json = {"symbol": launch.symbol, "arguments": None if known is None else _types(known)}
    for name, part in launch.parts.items():
        sizes = part and [
            each if isinstance(each, int) else expression.as_text(each) for each in part
        ]
        if part is None or part != _DEFAULTS[name]:
            keys[name] = sizes[0] if sizes and name in _SINGLE else sizes
    optional = {
        "host": _types(launch.host),
        "passed": [list(each) for each in launch.passed],
        "source_names": list(launch.source_names),
        "in_a_loop": launch.is_in_a_loop,
        "gap": launch.gap,
        "launcher_sha256": launch.launcher_sha256,
    }
    return keys | {key: value for key, value in optional.items() if value}


def read(keys: Any) -> Launch:
    arguments = member(keys, "arguments", list | None)
    launch = Launch(
        symbol=member(keys, "symbol", str),
        parameters=None if arguments is None else tuple(map(_parameter, arguments)),
        host=tuple(map(_parameter, member(keys, "host", list | None) or ())),
        passed=tuple(map(_pair, member(keys, "passed", list | None) or ())),
        source_names=tuple(map(str, member(keys, "source_names", list | None) or ())),
        is_in_a_loop=keys.get("in_a_loop") is True,
        gap=member(keys, "gap", str | None),
        launcher_sha256=member(keys, "launcher_sha256", str | None),
    )
    for name in _DEFAULTS.keys() & keys.keys():
        if keys[name] is None:
            launch = launch.with_part(name, None)
            continue
        sizes = [keys[name]] if name in _SINGLE else member(keys, name, list)
        if name not in _SINGLE and len(sizes) != 3:
            raise FormatError(f"lacks a valid {name!r}")
        launch = launch.with_part(name, tuple(map(_expression, sizes)))
    return launch


def _types(parameters: tuple[Parameter, ...]) -> list[Any]:
    """Lists and not mappings, since their order matters and a digest sorts a mapping's keys."""
    return [
        [
            each.name,
            [list(part) for part in each.members] if each.members[0][0] else each.members[0][1],
        ]
        for each in parameters
    ]


def _parameter(item: Any) -> Parameter:
    match item:
        case [str(name), str(kind)]:
            members: tuple[tuple[str, str], ...] = (("", kind),)
        case [str(name), [_, *_] as parts]:
            members = tuple(map(_pair, parts))
        case _:
            raise FormatError("has a malformed argument in a launch")
    if any(kind not in SCALAR_BYTES for _, kind in members):
        raise FormatError("has an argument of an unknown type in a launch")
    return Parameter(name, members)


def _pair(item: Any) -> tuple[str, str]:
    match item:
        case [str(first), str(second)]:
            return first, second
    raise FormatError("has a malformed launch")


def _expression(size: Any) -> Expression:
    return size if type(size) is int else expression.read(str(size))
