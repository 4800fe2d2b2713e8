"""Compare the machine code of two objects, function by function."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.disassembly import hunks
from krepro.disassembly.changes import FunctionDiff, FunctionStatus, ObjectCodeDiff
from krepro.disassembly.classes import CLASSES, count_classes
from krepro.disassembly.data import data_differences
from krepro.disassembly.listing import Function, Listing
from krepro.disassembly.renaming import only_renames_registers
from krepro.formats import bundle, code_object
from krepro.formats.comparison import metadata_differences
from krepro.isa.descriptor import KernelDescriptor, bits
from krepro.isa.disassembler import Llvm

# For each field of a kernel descriptor, the bits that `_MEMORY_SETTINGS` describes
_MEMORY_BITS = {"rsrc1": 0, "rsrc2": 0x1, "rsrc3": 0, "properties": 0x800, "preload": 0}
# The bits that a compiler derives from the kernel's registers and from the size of its code
_DERIVED_BITS = {"rsrc1": 0x3FF, "rsrc3": 0xFFF}
_MEMORY_SETTINGS: dict[str, Callable[[KernelDescriptor], int]] = {
    "the LDS size": lambda descriptor: descriptor.lds_size,
    "the scratch size": lambda descriptor: descriptor.fixed_scratch_size,
    "the bit that enables scratch": lambda descriptor: bits(descriptor.rsrc2, 0),
    "the bit for a dynamic stack": lambda descriptor: bits(descriptor.properties, 11),
}
_REGISTER_COUNTS = (".vgpr_count", ".agpr_count", ".sgpr_count")


def compare(llvm: Llvm, old: bytes, new: bytes, most_lines: int | None) -> ObjectCodeDiff:
    """Return how two code objects or bundles differ, with at most `most_lines` for each function."""
    old_variants, new_variants = _variants(llvm, old), _variants(llvm, new)
    result = ObjectCodeDiff()
    if len(old_variants) == len(new_variants) == 1:
        (before,), (after,) = old_variants.values(), new_variants.values()
        _compare_files(before, after, most_lines, result)
        return result

    for name in old_variants | new_variants:
        if name not in old_variants or name not in new_variants:
            result.data.append(
                f"the variant {name} was {'added' if name in new_variants else 'removed'}"
            )
            continue
        part = ObjectCodeDiff()
        _compare_files(old_variants[name], new_variants[name], most_lines, part)
        result.functions += [replace(one, name=f"{one.name} for {name}") for one in part.functions]
        result.data += [f"{text} for {name}" for text in part.data]
        result.metadata += [f"{text} for {name}" for text in part.metadata]
    return result


def _variants(llvm: Llvm, content: bytes) -> dict[str, Listing]:
    """Return the listing of each ELF file in an object, by its target and features."""
    variants = {}
    for item in code_object.device_objects(bundle.decompressed(content)):
        listing = Listing(llvm, item)
        name = ":".join(filter(None, [listing.image.target, *listing.parsed.features]))
        while name in variants:
            name += "'"
        variants[name] = listing
    return variants


def _compare_files(
    old: Listing, new: Listing, most_lines: int | None, result: ObjectCodeDiff
) -> None:
    for old_name, new_name in _pair_functions(old, new):
        before = old.function(old_name) if old_name else Function("", [], [])
        after = new.function(new_name) if new_name else Function("", [], [])
        if old_name and new_name and old_name != new_name:
            result.metadata.append(f"{old_name} is called {new_name}")
        has_new_code = (before.texts, before.targets) != (after.texts, after.targets)
        if has_new_code:
            result.functions.append(_compare_functions(old, before, new, after, most_lines))
        if old_name in old.descriptors and new_name in new.descriptors:
            descriptors = old.descriptors[old_name], new.descriptors[new_name]
            result.data += _descriptor_differences(
                new_name, *descriptors, has_new_code=has_new_code
            )

    if old.image.target != new.image.target:
        result.data.append(f"the target changed from {old.image.target} to {new.image.target}")
    if old.parsed.features != new.parsed.features:
        result.metadata.append("the features that it needs")
    result.data += data_differences(old, new)
    renamed = {
        one.name for one in result.functions if one.change is FunctionStatus.REGISTERS_RENAMED
    }
    result.metadata += metadata_differences(
        _without_register_counts(old.parsed.metadata, renamed),
        _without_register_counts(new.parsed.metadata, renamed),
    )


def _without_register_counts(metadata: Json, symbols: set[str]) -> Json:
    """Return metadata without some kernels' numbers of registers, which follow from a renaming."""
    kernels = []
    for kernel in metadata["amdhsa.kernels"]:
        left_out = _REGISTER_COUNTS if kernel[".name"] in symbols else ()
        kernels.append({key: value for key, value in kernel.items() if key not in left_out})
    return metadata | {"amdhsa.kernels": kernels}


def _pair_functions(old: Listing, new: Listing) -> Iterator[tuple[str, str]]:
    """Yield the old and the new name of each function. The name is empty on a side that lacks it."""
    yield from ((name, name) for name in new.extents if name in old.extents)
    removed = [name for name in old.extents if name not in new.extents]
    added = [name for name in new.extents if name not in old.extents]
    # A signature is part of a mangled name, so these are most likely the same functions.
    if len(removed) == len(added):
        yield from zip(removed, added, strict=True)
    else:
        yield from zip(removed, itertools.repeat(""))
        yield from zip(itertools.repeat(""), added)


def _compare_functions(
    old: Listing, before: Function, new: Listing, after: Function, most_lines: int | None
) -> FunctionDiff:
    old_counts = count_classes(before.texts, old.chip.major)
    new_counts = count_classes(after.texts, new.chip.major)
    classes = {name: (old_counts[name], new_counts[name]) for name in CLASSES}
    if not (before.name and after.name):
        change = FunctionStatus.ADDED if after.name else FunctionStatus.REMOVED
        return FunctionDiff(after.name or before.name, change, classes)
    if old_counts == new_counts and _is_renaming(old, before, new, after):
        return FunctionDiff(after.name, FunctionStatus.REGISTERS_RENAMED, classes)

    edits = hunks.find_edits(before, after)
    lines = list(itertools.islice(hunks.diff_lines(before, after, edits), most_lines))
    omitted = hunks.count_changed_lines(edits) - sum(line[0] in "-+" for line in lines)
    return FunctionDiff(after.name, FunctionStatus.CHANGED, classes, lines, omitted)


def _is_renaming(old: Listing, before: Function, new: Listing, after: Function) -> bool:
    """Return whether two versions of a function are sure to differ only in their registers' names."""
    # A device function's registers are its interface, so only a kernel can rename them freely.
    if before.name not in old.descriptors or after.name not in new.descriptors:
        return False
    descriptor = new.descriptors[after.name]
    header_bytes = descriptor.first_instruction(new.chip) - descriptor.entry_offset
    entries = [0, bisect.bisect_left(after.addresses, new.extents[after.name].start + header_bytes)]
    if entries[-1] >= len(after.texts):
        return False
    if not only_renames_registers(before, after, entries, new.chip, descriptor.wave_size):
        return False
    # Without a wait, such as that for a load, a result depends on which registers are shared.
    return old.passes_lint(before.name) and new.passes_lint(after.name)


def _descriptor_differences(
    kernel: str, old: KernelDescriptor, new: KernelDescriptor, *, has_new_code: bool
) -> Iterator[str]:
    """Yield each field of a kernel descriptor that differs in how the kernel starts or computes.

    New code explains new numbers of registers. Before that counts as a renaming, lint checks that
    the numbers are enough.
    """
    for name, read in _MEMORY_SETTINGS.items():
        if read(old) != read(new):
            yield f"{name} in the kernel descriptor of {kernel} changed from {read(old)} to {read(new)}"
    for name, memory_bits in _MEMORY_BITS.items():
        ignored = memory_bits | (_DERIVED_BITS.get(name, 0) if has_new_code else 0)
        before, after = getattr(old, name), getattr(new, name)
        if (before ^ after) & ~ignored:
            yield f"{name} in the kernel descriptor of {kernel} changed from {before:#x} to {after:#x}"
