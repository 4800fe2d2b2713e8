"""Read the parts of ELF64 that code objects need: sections, notes, symbols and relocations.

Specification: https://refspecs.linuxfoundation.org/elf/gabi4+/contents.html
"""

import enum
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krepro.errors import FormatError

MAGIC = b"\x7fELF"
MAX_SECTIONS = 4096

_CLASS_64 = 2
_LITTLE_ENDIAN = 1
_UNDEFINED = 0  # the section of a symbol that another file defines
_OBJECT, _FUNCTION = 1, 2  # types of symbol
_MAX_NAME_BYTES = 1 << 16
_EXTENDED_INDEX = 0xFFFF  # The real index is in the header of section 0.
_SCANNED_NAME_BYTES = 128


class SectionType(enum.IntEnum):
    """The values of `sh_type` that krepro uses."""

    PROGRAM_BITS = 1
    SYMBOLS = 2
    RELOCATIONS = 4
    NOTES = 7
    NO_BITS = 8  # takes no room in the file
    DYNAMIC_SYMBOLS = 11


class SectionFlag(enum.IntFlag):
    """The bits of `sh_flags` that krepro uses."""

    WRITABLE = 1
    LOADED = 2
    CODE = 4


class Header(NamedTuple):
    """The fields of the ELF header that krepro uses."""

    magic: bytes
    word_class: int
    byte_order: int
    os_abi: int
    abi_version: int
    type: int
    machine: int
    sections_offset: int
    flags: int
    section_size: int
    section_count: int
    names_section: int


_HEADER = struct.Struct(
    "<4s B B x B B 7x"  # e_ident
    " H H 4x 8x 8x"  # e_type and e_machine, then the version, the entry point and e_phoff
    " Q I 6x"  # e_shoff and e_flags, then the sizes of this header and the program's
    " H H H"  # e_shentsize, e_shnum and e_shstrndx
)


class Section(NamedTuple):
    """A section's header."""

    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int  # for a symbol table, the index of its string table


_SECTION = struct.Struct("<I I Q Q Q Q I 20x")


class Symbol(NamedTuple):
    """An entry of a symbol table."""

    name_offset: int
    info: int  # its binding and its type
    section: int
    address: int


_SYMBOL = struct.Struct("<I B x H Q 8x")


class Relocation(NamedTuple):
    """An address that the loader has to fill in."""

    address: int
    type: int
    symbol_number: int
    addend: int


_RELOCATION = struct.Struct("<Q I I q")


class Note(NamedTuple):
    """An entry of a note section."""

    owner: bytes
    type: int
    data: bytes


_NOTE = struct.Struct("<I I I")  # the size of a note's owner, the size of its data, and its type


@dataclass(frozen=True, slots=True)
class Elf:
    """A parsed ELF file, whose sections are known to lie within its content."""

    content: bytes
    header: Header
    sections: tuple[Section, ...]

    def data(self, section: Section) -> bytes:
        """Return a section's content, which is empty if the section takes no room in the file."""
        if section.type == SectionType.NO_BITS:
            return b""
        return self.content[section.offset : section.offset + section.size]

    def named_sections(self) -> dict[str, bytes]:
        """Return the content of each section, by name."""
        return {self.name_of(section): self.data(section) for section in self.sections[1:]}

    def name_of(self, section: Section) -> str:
        """Return a section's name."""
        return self._string(self.header.names_section, section.name_offset)

    def notes(self) -> Iterator[Note]:
        """Yield the notes of all note sections."""
        for section in self.sections:
            if section.type == SectionType.NOTES:
                yield from _read_notes(self.data(section))

    def exported_symbols(self) -> dict[str, Symbol]:
        """Return the dynamic symbols that this file defines, by name."""
        table = self._first_section(SectionType.DYNAMIC_SYMBOLS)
        if table is None:
            return {}
        symbols = map(Symbol._make, self._entries(table, _SYMBOL))
        # Each name is read once, however many entries share it.
        defined = {symbol.name_offset: symbol for symbol in symbols if symbol.section != _UNDEFINED}
        return {self._string(table.link, offset): symbol for offset, symbol in defined.items()}

    def names_by_address(self) -> dict[int, str]:
        """Return the name of the function or the variable that starts at each address."""
        names: dict[int, str] = {}
        for kind in (SectionType.DYNAMIC_SYMBOLS, SectionType.SYMBOLS):
            table = self._first_section(kind)
            if table is None:
                continue
            for symbol in map(Symbol._make, self._entries(table, _SYMBOL)):
                is_defined = _UNDEFINED < symbol.section < len(self.sections)
                is_new = is_defined and symbol.address not in names
                if is_new and symbol.info & 0xF in (_OBJECT, _FUNCTION):
                    names[symbol.address] = self._string(table.link, symbol.name_offset)
        return names

    def relocations(self) -> Iterator[tuple[Relocation, Symbol | None]]:
        """Yield each dynamic relocation with its symbol, which is None if it is undefined."""
        defined: dict[int, Symbol] = {}
        table = self._first_section(SectionType.DYNAMIC_SYMBOLS)
        if table is not None:
            for number, symbol in enumerate(map(Symbol._make, self._entries(table, _SYMBOL))):
                if symbol.section != _UNDEFINED:
                    defined[number] = symbol
        for section in self.sections:
            if section.type == SectionType.RELOCATIONS and section.flags & SectionFlag.LOADED:
                for relocation in map(Relocation._make, self._entries(section, _RELOCATION)):
                    yield relocation, defined.get(relocation.symbol_number)

    def data_at(self, symbol: Symbol, size: int) -> bytes:
        """Return `size` bytes at a symbol, or no bytes if its section does not hold them all."""
        if symbol.section >= len(self.sections):
            return b""
        section = self.sections[symbol.section]
        start = symbol.address - section.address
        if section.type == SectionType.NO_BITS or not 0 <= start <= section.size - size:
            return b""
        return self.content[section.offset + start : section.offset + start + size]

    def _first_section(self, kind: SectionType) -> Section | None:
        return next((section for section in self.sections if section.type == kind), None)

    def _entries(self, table: Section, entry: struct.Struct) -> Iterator[tuple[int, ...]]:
        """Unpack the entries of a table, ignoring an incomplete entry at its end."""
        return entry.iter_unpack(self.data(table)[: table.size - table.size % entry.size])

    def _string(self, table_index: int, offset: int) -> str:
        """Return the string at an offset in a string table."""
        if table_index >= len(self.sections):
            raise FormatError("names a string table that it does not have")
        table = self.sections[table_index]
        start = table.offset + offset
        end = self.content.find(
            b"\0", start, min(table.offset + table.size, start + _MAX_NAME_BYTES)
        )
        if end < 0:
            raise FormatError("has a name outside its string table")
        return self.content[start:end].decode(errors="replace")


def read(content: bytes) -> Elf:
    """Parse the header and the section table of a 64-bit little-endian ELF file."""
    if len(content) < _HEADER.size or not content.startswith(MAGIC):
        raise FormatError("is not an ELF file")
    header = Header._make(_HEADER.unpack_from(content))
    if header.word_class != _CLASS_64 or header.byte_order != _LITTLE_ENDIAN:
        raise FormatError("is not a 64-bit little-endian ELF file")
    return Elf(content, header, _read_sections(content, header))


def is_64_bit_little_endian(content: memoryview) -> bool:
    """Return whether an ELF file has the one layout that this module reads."""
    return content[4:6] == bytes([_CLASS_64, _LITTLE_ENDIAN])


def scan_sections(content: memoryview) -> Iterator[tuple[bytes, Section]]:
    """Yield each section with the start of its name, for a file of any size and any section count."""
    header, table = _section_table(content)
    if not table:
        return
    index = header.names_section
    if index == _EXTENDED_INDEX:
        index = Section._make(_SECTION.unpack_from(table)).link
    if index * _SECTION.size >= len(table):
        raise FormatError("names a string table that it does not have")
    strings = Section._make(_SECTION.unpack_from(table, index * _SECTION.size))
    names = content[strings.offset : strings.offset + strings.size]
    for section in map(Section._make, _SECTION.iter_unpack(table[_SECTION.size :])):
        if section.type != SectionType.NO_BITS and section.offset + section.size > len(content):
            raise FormatError("is cut short: a section lies past the end")
        name = bytes(names[section.name_offset :][:_SCANNED_NAME_BYTES])
        yield name.partition(b"\0")[0], section


def size_of(content: memoryview) -> int:
    """Return the size of the ELF file with which some bytes start."""
    header, table = _section_table(content)
    if not 0 < header.section_count <= MAX_SECTIONS:
        raise FormatError("is an ELF file with no usable section table")
    stored = (one for _, one in scan_sections(content) if one.type != SectionType.NO_BITS)
    return max([header.sections_offset + len(table), *(one.offset + one.size for one in stored)])


def _section_table(content: memoryview) -> tuple[Header, memoryview]:
    """Return a file's header and the bytes of its section table, which a file may lack."""
    if len(content) < _HEADER.size:
        raise FormatError("is cut short: its ELF header is incomplete")
    header = Header._make(_HEADER.unpack_from(content))
    if not header.sections_offset:
        return header, content[:0]
    rest = content[header.sections_offset :]
    if header.section_size == _SECTION.size <= len(rest):
        count = header.section_count or Section._make(_SECTION.unpack_from(rest)).size
        if 0 < count * _SECTION.size <= len(rest):
            return header, rest[: count * _SECTION.size]
    raise FormatError("is cut short: its section table lies past the end")


def _read_sections(content: bytes, header: Header) -> tuple[Section, ...]:
    """Parse the section table, and check that the sections fit in the file."""
    count = header.section_count
    if count > MAX_SECTIONS:
        raise FormatError(f"declares {count} sections; the limit is {MAX_SECTIONS}")
    start = header.sections_offset
    end = start + count * _SECTION.size
    if (count and header.section_size != _SECTION.size) or end > len(content):
        raise FormatError("is cut short: its section table lies past the end")
    sections = tuple(map(Section._make, _SECTION.iter_unpack(content[start:end])))

    stored = [section for section in sections if section.type != SectionType.NO_BITS]
    if any(section.offset + section.size > len(content) for section in stored):
        raise FormatError("is cut short: a section lies past the end")
    if sum(section.size for section in stored) > len(content):
        raise FormatError("has sections that overlap")
    return sections


def _read_notes(block: bytes) -> Iterator[Note]:
    offset = 0
    while offset + _NOTE.size <= len(block):
        owner_size, data_size, kind = _NOTE.unpack_from(block, offset)
        owner_start = offset + _NOTE.size
        data_start = owner_start + _padded(owner_size)
        if data_start + data_size > len(block):
            raise FormatError("has a note that overruns its section")
        owner = block[owner_start : owner_start + owner_size].rstrip(b"\0")
        yield Note(owner, kind, block[data_start : data_start + data_size])
        offset = data_start + _padded(data_size)


def _padded(size: int) -> int:
    """Round a size up to a multiple of four."""
    return size + -size % 4
