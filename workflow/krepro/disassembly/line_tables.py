"""Read from an object's DWARF which source lines an instruction came from."""

import io
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile


class Position(NamedTuple):
    """A line of a source file."""

    file: str
    line: int  # 0 if the compiler gave the instruction no line


class LineTables:
    """The debug information of one linked ELF file."""

    def __init__(self, content: bytes) -> None:
        file: Any = ELFFile(io.BytesIO(content))
        self._units: list[_Unit] = []
        if file.has_section(".debug_info"):
            dwarf = file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
            self._units = [_Unit(dwarf, unit) for unit in dwarf.iter_CUs()]

    def positions_of(self, address: int) -> list[Position]:
        """Return an instruction's own line, and then that of each call that was inlined to give it."""
        for unit in self._units:
            if own := unit.position_of(address):
                return [own, *reversed(list(unit.calls_around(address)))]
        return []


class _Unit:
    """One compilation unit."""

    def __init__(self, dwarf: Any, unit: Any) -> None:
        self._dwarf = dwarf
        self._unit = unit
        self._top = unit.get_top_DIE()
        self._program = dwarf.line_program_for_CU(unit)

    def position_of(self, address: int) -> Position | None:
        """Return the row of the line table that covers an address, or None."""
        previous = None
        for entry in self._program.get_entries() if self._program else ():
            row = entry.state
            if row is None:
                continue
            if previous and previous.address <= address < row.address:
                return Position(self._path_of(previous.file), previous.line)
            previous = None if row.end_sequence else row
        return None

    def calls_around(self, address: int) -> Iterator[Position]:
        """Yield the place of each inlined call that contains an address, from the outermost in."""
        for entry in self._unit.iter_DIEs():
            if entry.tag == "DW_TAG_inlined_subroutine" and self._contains(entry, address):
                file, line = (
                    entry.attributes.get(f"DW_AT_call_{part}") for part in ("file", "line")
                )
                if file and line:
                    yield Position(self._path_of(file.value), line.value)

    def _contains(self, entry: Any, address: int) -> bool:
        attributes = entry.attributes
        if "DW_AT_high_pc" in attributes:
            start, end = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
            is_address = end.form.startswith("DW_FORM_addr")
            return address in range(start, end.value if is_address else start + end.value)
        if "DW_AT_ranges" not in attributes:
            return False

        unit_start = self._top.attributes.get("DW_AT_low_pc")
        base = unit_start.value if unit_start else 0
        offset = attributes["DW_AT_ranges"].value
        for item in self._dwarf.range_lists().get_range_list_at_offset(offset, cu=self._unit):
            if hasattr(item, "base_address"):
                base = item.base_address
            elif item.begin_offset <= address - (0 if item.is_absolute else base) < item.end_offset:
                return True
        return False

    def _path_of(self, number: int) -> str:
        """Return the path of one of the line table's files, as a debugger would put it together."""
        header = self._program.header
        folders = list(header["include_directory"])
        compile_folder = self._top.attributes.get("DW_AT_comp_dir")
        if header["version"] < 5:  # Files then count from 1, and folder 0 is not listed.
            number -= 1
            folders.insert(0, b"")
        else:
            folders[0] = b""
        entry = header["file_entry"][number]
        parts = [
            compile_folder.value if compile_folder else b"",
            folders[entry.dir_index],
            entry.name,
        ]
        return posixpath.normpath(posixpath.join(*parts).decode(errors="surrogateescape"))
