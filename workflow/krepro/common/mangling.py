"""Recover the name that a kernel has in its C++ source from its symbol."""

import re

_PREFIX = re.compile(r"_Z(?P<nested>N?)")
_LENGTH = re.compile(r"L?([1-9][0-9]{0,3})")  # `L` marks a static function.
_ANONYMOUS_NAMESPACE = "_GLOBAL__N"


def source_name(symbol: str) -> str:
    """Return a function's qualified name without its template arguments, such as `ops::gelu`.

    A symbol that does not follow the Itanium C++ ABI is returned as it is.
    """
    prefix = _PREFIX.match(symbol)
    if prefix is None:
        return symbol
    names = []
    position = prefix.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[1])
        names.append(symbol[length.end() : position])
        if not prefix["nested"]:
            break
    return "::".join(name for name in names if not name.startswith(_ANONYMOUS_NAMESPACE)) or symbol


def names_of(symbol: str) -> list[str]:
    """Return a symbol, and its name in the source with each number of its enclosing namespaces."""
    parts = source_name(symbol).split("::")
    return [symbol, *("::".join(parts[start:]) for start in range(len(parts)))]
