"""How two code objects differ, in the format's own terms."""

from collections.abc import Iterator, Sequence
from typing import Any

from krepro.common.kernel import Kernel
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.formats.code_object import RESOURCES

_FIELDS_SHOWN = 20


def object_differences(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    try:
        old, new = code_object.unwrap(expected), code_object.unwrap(rebuilt)
        sections = old.named_sections(), new.named_sections()
    except FormatError as error:
        yield f"one of the two {error}"
        return
    if old.flags != new.flags:
        yield f"e_flags: {old.flags:#x} -> {new.flags:#x}"
    if sections[0] == sections[1]:
        yield f"all sections are equal; the files differ at byte {first_difference(expected, rebuilt)}"
    for name in sorted(sections[0].keys() | sections[1].keys()):
        before, after = sections[0].get(name), sections[1].get(name)
        if before is None or after is None:
            yield f"section {name}: {'added' if before is None else 'removed'}"
        elif before != after:
            at = first_difference(before, after)
            yield f"section {name}: {len(before)} -> {len(after)} bytes, first differing at {at:#x}"
    try:
        codes = code_object.read(expected), code_object.read(rebuilt)
    except FormatError as error:
        yield f"one of the two {error}"
        return
    yield from register_differences(codes[0].kernels, codes[1].kernels)
    fields = [dict(_fields(code.metadata, "")) for code in codes]
    changed = [key for key in fields[0] | fields[1] if fields[0].get(key) != fields[1].get(key)]
    for key in changed[:_FIELDS_SHOWN]:
        yield f"metadata {key}: {fields[0].get(key)!r} -> {fields[1].get(key)!r}"


def register_differences(expected: Sequence[Kernel], rebuilt: Sequence[Kernel]) -> Iterator[str]:
    by_symbol = {kernel.symbol: kernel for kernel in rebuilt}
    for before in expected:
        after = by_symbol.get(before.symbol, before)
        for name in RESOURCES:
            if getattr(before, name) != getattr(after, name):
                yield f"{name} of {before.symbol}: {getattr(before, name)} -> {getattr(after, name)}"


def first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _fields(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list) or depth > 8:
        yield path, value if depth <= 8 else "..."
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}{key}", depth + 1)
    else:
        for position, item in enumerate(value):
            yield from _fields(item, f"{path}[{position}]", depth + 1)
