"""The little of ELF64 that code objects need: sections, notes and symbol names."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krepro.errors import FormatError

MAGIC = b"\x7fELF"
MOST_SECTIONS = 4096

_HEADER = struct.Struct("<4sBBxBB7xHH4x16xQI6xHHH")
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<I2xHQ8x")
_NOTE = struct.Struct("<III")
_NOTES, _NO_BITS, _DYNAMIC_SYMBOLS = 7, 8, 11
_LONGEST_NAME = 1 << 16


class Section(NamedTuple):
    name_offset: int
    type: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    section: int
    address: int


@dataclass(frozen=True, slots=True)
class Elf:
    content: bytes
    os_abi: int
    abi_version: int
    type: int
    machine: int
    flags: int
    sections: tuple[Section, ...]
    names_index: int

    def data(self, section: Section) -> bytes:
        if section.type == _NO_BITS:
            return b""
        return self.content[section.offset : section.offset + section.size]

    def named_sections(self) -> dict[str, bytes]:
        return {
            self._string(self.names_index, section.name_offset): self.data(section)
            for section in self.sections[1:]
        }

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Owner, type and data of each note."""
        for section in self.sections:
            block, at = (self.data(section) if section.type == _NOTES else b""), 0
            while at + _NOTE.size <= len(block):
                owner_size, data_size, kind = _NOTE.unpack_from(block, at)
                owner_at = at + _NOTE.size
                data_at = owner_at + -owner_size % 4 + owner_size
                if data_at + data_size > len(block):
                    raise FormatError("has a note that overruns its section")
                owner = block[owner_at : owner_at + owner_size].rstrip(b"\0")
                yield owner, kind, block[data_at : data_at + data_size]
                at = data_at + -data_size % 4 + data_size

    def exported_symbols(self) -> dict[str, Symbol]:
        table = next((s for s in self.sections if s.type == _DYNAMIC_SYMBOLS), None)
        if table is None:
            return {}
        entries = self.data(table)[: table.size - table.size % _SYMBOL.size]
        defined = {name: rest for name, *rest in _SYMBOL.iter_unpack(entries) if rest[0]}
        return {self._string(table.link, name): Symbol(*rest) for name, rest in defined.items()}

    def data_at(self, symbol: Symbol, size: int) -> bytes:
        """Fewer bytes than `size`, if the symbol's section does not hold them."""
        if symbol.section >= len(self.sections):
            return b""
        section = self.sections[symbol.section]
        start = symbol.address - section.address
        if section.type == _NO_BITS or not 0 <= start <= section.size - size:
            return b""
        return self.content[section.offset + start : section.offset + start + size]

    def _string(self, table_index: int, offset: int) -> str:
        if table_index >= len(self.sections):
            raise FormatError("names a string table that it does not have")
        table = self.sections[table_index]
        start = table.offset + offset
        end = self.content.find(b"\0", start, min(table.offset + table.size, start + _LONGEST_NAME))
        if end < 0:
            raise FormatError("has a name outside its string table")
        return self.content[start:end].decode(errors="replace")


def read(content: bytes) -> Elf:
    if len(content) < _HEADER.size or not content.startswith(MAGIC):
        raise FormatError("is not an ELF file")
    _, width, order, os_abi, abi, kind, machine, table, flags, entry, count, names = (
        _HEADER.unpack_from(content)
    )
    if (width, order) != (2, 1):
        raise FormatError("is not a 64-bit little-endian ELF file")
    if count > MOST_SECTIONS:
        raise FormatError(f"declares {count} sections; the limit is {MOST_SECTIONS}")
    end = table + count * _SECTION.size
    if (count and entry != _SECTION.size) or end > len(content):
        raise FormatError("is cut short: its section table lies past the end")
    sections = tuple(map(Section._make, _SECTION.iter_unpack(content[table:end])))
    stored = [section for section in sections if section.type != _NO_BITS]
    if any(section.offset + section.size > len(content) for section in stored):
        raise FormatError("is cut short: a section lies past the end")
    if sum(section.size for section in stored) > len(content):
        raise FormatError("has sections that overlap")
    return Elf(content, os_abi, abi, kind, machine, flags, sections, names)
