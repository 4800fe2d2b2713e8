"""Compare the constants and variables of two objects, apart from their addresses."""

from collections.abc import Iterator
from typing import NamedTuple

from krepro.disassembly.listing import Listing
from krepro.formats import elf, loading

_DATA_TYPES = (elf.SectionType.PROGRAM_BITS, elf.SectionType.NO_BITS)
_LINKER_PADDING = ".relro_padding"


class _Data(NamedTuple):
    """What a section holds once it is loaded, without the kernel descriptors."""

    content: bytes = b""  # without the zeros at its end
    writable_size: int = 0  # Constants have none, since the descriptors among them are padded.
    pointers: frozenset[tuple[int, str]] = frozenset()  # each offset, with what it points to
    variables: frozenset[tuple[str, int]] = frozenset()  # each name, with its offset


def data_differences(old: Listing, new: Listing) -> Iterator[str]:
    """Yield a line for each section whose data differs."""
    old_sections, new_sections = _read_sections(old), _read_sections(new)
    for name in old_sections | new_sections:
        before, after = old_sections.get(name, _Data()), new_sections.get(name, _Data())
        old_offsets = dict(before.variables)
        if before.content != after.content:
            yield f"the data in {name} changed"
        elif before.pointers != after.pointers:
            yield f"the pointers in {name} changed"
        elif before.writable_size != after.writable_size:
            yield f"the size of {name} changed from {before.writable_size} to {after.writable_size}"
        elif any(old_offsets.get(one, offset) != offset for one, offset in after.variables):
            yield f"the variables in {name} moved"


def _read_sections(listing: Listing) -> dict[str, _Data]:
    sections = {}
    for section in listing.file.sections:
        is_loaded = section.flags & elf.SectionFlag.LOADED
        if is_loaded and section.type in _DATA_TYPES and not section.flags & elf.SectionFlag.CODE:
            sections[listing.file.name_of(section)] = _read_section(listing, section)
    sections.pop(_LINKER_PADDING, None)
    return sections


def _read_section(listing: Listing, section: elf.Section) -> _Data:
    extent = range(section.address, section.address + section.size)
    descriptors = {one.descriptor for one in listing.image.entries if one.descriptor in extent}

    def offset_of(address: int) -> int:
        earlier_descriptors = sum(descriptor < address for descriptor in descriptors)
        return address - extent.start - earlier_descriptors * loading.DESCRIPTOR_BYTES

    content = bytearray(listing.file.data(section))
    for offset in map(offset_of, sorted(descriptors)):
        del content[offset : offset + loading.DESCRIPTOR_BYTES]
    pointers = set()
    for address, target in listing.image.pointers:
        if address in extent:
            pointers.add((offset_of(address), listing.describe_address(target)))
    variables = set()
    for address, name in listing.names.items():
        if address in extent and address not in descriptors:
            variables.add((name, offset_of(address)))
    return _Data(
        bytes(content).rstrip(b"\0"),
        section.size if section.flags & elf.SectionFlag.WRITABLE else 0,
        frozenset(pointers),
        frozenset(variables),
    )
