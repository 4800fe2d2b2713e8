"""Compare the machine code of two objects, function by function."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from krepro.disassembly import hunks
from krepro.disassembly.changes import Change, CodeChange, FunctionChange
from krepro.disassembly.classes import CLASSES, count_classes
from krepro.disassembly.listing import Function, Listing
from krepro.disassembly.renaming import only_renames_registers
from krepro.formats import bundle, code_object, elf, loading
from krepro.formats.comparison import metadata_differences
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Llvm

# For each field of a kernel descriptor, the bits that only follow from the registers, the scratch and
# the size of the code
_DERIVED_BITS = {"rsrc1": 0x3FF, "rsrc2": 0x1, "rsrc3": 0xFFF, "properties": 0x800, "preload": 0}


def compare(llvm: Llvm, old: bytes, new: bytes, most_lines: int | None) -> CodeChange:
    """Return how two code objects or bundles differ, with at most `most_lines` for each function."""
    old_variants, new_variants = _variants(llvm, old), _variants(llvm, new)
    result = CodeChange()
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
        part = CodeChange()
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


def _compare_files(old: Listing, new: Listing, most_lines: int | None, result: CodeChange) -> None:
    for old_name, new_name in _pair_functions(old, new):
        before = old.function(old_name) if old_name else Function("", [], [])
        after = new.function(new_name) if new_name else Function("", [], [])
        if old_name and new_name and old_name != new_name:
            result.metadata.append(f"{old_name} is called {new_name}")
        if (before.texts, before.targets) != (after.texts, after.targets):
            result.functions.append(_compare_functions(old, before, new, after, most_lines))
        if old_name in old.descriptors and new_name in new.descriptors:
            descriptors = old.descriptors[old_name], new.descriptors[new_name]
            result.data += _descriptor_differences(new_name, *descriptors)

    if old.image.target != new.image.target:
        result.data.append(f"the target changed from {old.image.target} to {new.image.target}")
    if old.parsed.features != new.parsed.features:
        result.metadata.append("the features that it needs")
    old_data, new_data = _data_sections(old), _data_sections(new)
    for name in old_data | new_data:
        if old_data.get(name) != new_data.get(name):
            result.data.append(f"the data in {name} changed")
    result.metadata += metadata_differences(old.parsed.metadata, new.parsed.metadata)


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
) -> FunctionChange:
    old_counts = count_classes(before.texts, old.chip.major)
    new_counts = count_classes(after.texts, new.chip.major)
    classes = {name: (old_counts[name], new_counts[name]) for name in CLASSES}
    if not (before.name and after.name):
        change = Change.ADDED if after.name else Change.REMOVED
        return FunctionChange(after.name or before.name, change, classes)
    # A device function's registers are its interface, so only a kernel can rename them freely.
    may_be_renamed = after.name in new.descriptors and old_counts == new_counts
    if may_be_renamed and only_renames_registers(before, after, new.chip.major):
        return FunctionChange(after.name, Change.REGISTERS_RENAMED, classes)

    edits = hunks.find_edits(before, after)
    lines = list(itertools.islice(hunks.diff_lines(before, after, edits), most_lines))
    omitted = hunks.count_changed_lines(edits) - sum(line[0] in "-+" for line in lines)
    return FunctionChange(after.name, Change.CHANGED, classes, lines, omitted)


def _descriptor_differences(
    kernel: str, old: KernelDescriptor, new: KernelDescriptor
) -> Iterator[str]:
    """Yield each field of a kernel descriptor that differs in how the kernel starts or computes."""
    for name, derived in _DERIVED_BITS.items():
        before, after = getattr(old, name), getattr(new, name)
        if (before ^ after) & ~derived:
            yield f"{name} in the kernel descriptor of {kernel} changed from {before:#x} to {after:#x}"


def _data_sections(listing: Listing) -> dict[str, bytes]:
    """Return the constants and variables of an object, by section, without the kernel descriptors."""
    sections = {}
    descriptors = sorted((entry.descriptor for entry in listing.image.entries), reverse=True)
    for section in listing.file.sections:
        is_data = (
            section.flags & (elf.SectionFlag.LOADED | elf.SectionFlag.CODE)
            == elf.SectionFlag.LOADED
        )
        if not is_data or section.type != elf.SectionType.PROGRAM_BITS:
            continue
        data = bytearray(listing.file.data(section))
        for address in descriptors:
            if 0 <= (offset := address - section.address) < section.size:
                del data[offset : offset + loading.DESCRIPTOR_BYTES]
        if content := bytes(data).rstrip(b"\0"):
            sections[listing.file.name_of(section)] = content
    return sections
