"""How two code objects differ, in the format's own terms."""

from collections.abc import Iterator, Sequence
from typing import Any

from krepro.common import Json
from krepro.common.kernel import Kernel
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.formats.code_object import RESOURCES
from krepro.formats.elf import Elf

_FIELDS_SHOWN = 20
_DEEPEST_FIELD = 8


def object_differences(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    try:
        yield from _elf_differences(code_object.unwrap(expected), code_object.unwrap(rebuilt))
        old = code_object.read(expected)
        new = code_object.read(rebuilt)
    except FormatError as error:
        yield f"one of the two {error}"
        return
    yield from register_differences(old.kernels, new.kernels)
    yield from _metadata_differences(old.metadata, new.metadata)


def _elf_differences(old: Elf, new: Elf) -> Iterator[str]:
    old_sections = old.named_sections()
    new_sections = new.named_sections()
    if old.header.flags != new.header.flags:
        yield f"e_flags: {old.header.flags:#x} -> {new.header.flags:#x}"
    if old_sections == new_sections:
        at = first_difference(old.content, new.content)
        yield f"all sections are equal; the files differ at byte {at}"
    for name in sorted(old_sections.keys() | new_sections.keys()):
        before = old_sections.get(name)
        after = new_sections.get(name)
        if before is None:
            yield f"section {name}: added"
        elif after is None:
            yield f"section {name}: removed"
        elif before != after:
            at = first_difference(before, after)
            yield f"section {name}: {len(before)} -> {len(after)} bytes, first differing at {at:#x}"


def _metadata_differences(old: Json, new: Json) -> Iterator[str]:
    before = dict(_fields(old, ""))
    after = dict(_fields(new, ""))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    for key in changed[:_FIELDS_SHOWN]:
        yield f"metadata {key}: {before.get(key)!r} -> {after.get(key)!r}"


def register_differences(expected: Sequence[Kernel], rebuilt: Sequence[Kernel]) -> Iterator[str]:
    by_symbol = {kernel.symbol: kernel for kernel in rebuilt}
    for before in expected:
        after = by_symbol.get(before.symbol, before)
        for name in RESOURCES:
            if getattr(before, name) != getattr(after, name):
                yield f"{name} of {before.symbol}: {getattr(before, name)} -> {getattr(after, name)}"


def first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    for position, (ours, theirs) in enumerate(zip(one, other, strict=False)):
        if ours != theirs:
            return position
    return min(len(one), len(other))


def _fields(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each scalar in a document, with its path."""
    if depth > _DEEPEST_FIELD:
        yield path, "..."
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}{key}", depth + 1)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _fields(item, f"{path}[{position}]", depth + 1)
    else:
        yield path, value
