"""Describe how two code objects differ: in their sections, their resources and their metadata."""

from collections.abc import Iterator, Sequence
from typing import Any

from krepro.common import Json
from krepro.common.kernel import Kernel
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.formats.code_object import RESOURCES
from krepro.formats.elf import Elf

_MAX_FIELDS_SHOWN = 20
_MAX_FIELD_DEPTH = 8


def object_differences(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    """Yield a line of text for each difference between two code objects."""
    try:
        yield from _elf_differences(code_object.unwrap(expected), code_object.unwrap(rebuilt))
        old = code_object.read(expected)
        new = code_object.read(rebuilt)
    except FormatError as error:
        yield f"one of the two {error}"
        return
    yield from register_differences(old.kernels, new.kernels)
    for difference in metadata_differences(old.metadata, new.metadata):
        yield f"metadata {difference}"


def _elf_differences(old: Elf, new: Elf) -> Iterator[str]:
    old_sections = old.named_sections()
    new_sections = new.named_sections()
    if old.header.flags != new.header.flags:
        yield f"e_flags: {old.header.flags:#x} -> {new.header.flags:#x}"
    if old_sections == new_sections:
        offset = first_difference(old.content, new.content)
        yield f"all sections are equal; the files differ at byte {offset}"
    for name in sorted(old_sections.keys() | new_sections.keys()):
        before = old_sections.get(name)
        after = new_sections.get(name)
        if before is None:
            yield f"section {name}: added"
        elif after is None:
            yield f"section {name}: removed"
        elif before != after:
            offset = first_difference(before, after)
            yield f"section {name}: {len(before)} -> {len(after)} bytes, first differing at {offset:#x}"


def metadata_differences(old: Json, new: Json) -> Iterator[str]:
    """Yield the first fields in which the metadata of two objects differs, with both values."""
    before = dict(_flatten(old, ""))
    after = dict(_flatten(new, ""))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    for key in changed[:_MAX_FIELDS_SHOWN]:
        yield f"{key}: {before.get(key)!r} -> {after.get(key)!r}"


def register_differences(expected: Sequence[Kernel], rebuilt: Sequence[Kernel]) -> Iterator[str]:
    """Yield a line for each resource, such as registers or LDS, that differs for a kernel.

    A kernel that only one of the two sequences has is ignored.
    """
    by_symbol = {kernel.symbol: kernel for kernel in rebuilt}
    for before in expected:
        after = by_symbol.get(before.symbol, before)
        for name in RESOURCES:
            old, new = getattr(before, name), getattr(after, name)
            if old != new:
                yield f"{name} of {before.symbol}: {old} -> {new}"


def first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    """Return the first index at which two sequences differ, or the length of the shorter one."""
    for position, (item, other_item) in enumerate(zip(one, other, strict=False)):
        if item != other_item:
            return position
    return min(len(one), len(other))


def _flatten(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the path and the value of each scalar in a document."""
    if depth > _MAX_FIELD_DEPTH:
        yield path, "..."
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(item, f"{path}{key}", depth + 1)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _flatten(item, f"{path}[{position}]", depth + 1)
    else:
        yield path, value
