"""List an object's instructions function by function, in a form that does not depend on addresses."""

import bisect
import functools
import itertools
import re
from dataclasses import dataclass, field

from krepro.errors import FormatError
from krepro.formats import elf, loading
from krepro.isa.chips import Chip, chip_of
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Llvm

_PADDING = ("s_nop 0", "s_code_end")
_BRANCH = re.compile(r"(s_c?branch\w*|s_call_[bi]64 \S+) (\d+)")
_GET_PC = re.compile(r"s_get(?:pc_b64|_pc_i64) (s\[(\d+):\d+\])")
_ADD_OFFSET = re.compile(r"(s_add\w* (\S+), \2,) (?:lit(?:64)?\()?(0x[0-9a-f]+|-?\d+)\)?")
_ADD_CARRY = re.compile(r"(s_add(?:c|_co_ci)_u32 (\S+), \2,) \S+")
_REACH_OF_GET_PC = 8  # the instructions after it among which the offset is added


@dataclass
class Function:
    """A kernel or a device function, without the padding after it."""

    name: str
    addresses: list[int]  # of each instruction
    # The text of each instruction. An address in the function is left out of it, and is in `targets`.
    # Any other address is given by its symbol.
    texts: list[str]
    # From the index of an instruction to that of the instruction which it names
    targets: dict[int, int] = field(default_factory=dict)
    end: int = 0  # the address after the last instruction

    def text_at(self, index: int) -> str:
        """Return an instruction's text, with the address that it leads to."""
        if index in self.targets:
            return f"{self.texts[index]} {self.addresses[self.targets[index]]:#x}"
        return self.texts[index]


class Listing:
    """The code of one ELF file. The constructor raises FormatError if it cannot be read."""

    def __init__(self, llvm: Llvm, content: bytes) -> None:
        self.parsed, self.image = loading.load(content)
        self.file = elf.read(content)
        chip = chip_of(self.image.target)
        if chip is None:
            raise FormatError(f"is for {self.image.target}, which krepro cannot disassemble")
        self.chip: Chip = chip
        self._llvm = llvm

        self.descriptors: dict[str, KernelDescriptor] = {}  # by kernel
        self.names = self.file.names_by_address()  # of functions, variables and sections
        for entry in self.image.entries:
            descriptor = KernelDescriptor.read(self.image.memory, entry.descriptor)
            self.descriptors[entry.symbol] = descriptor
            self.names[entry.descriptor + descriptor.entry_offset] = entry.symbol
        for section in self.file.sections:
            if section.flags & elf.SectionFlag.LOADED:
                self.names.setdefault(section.address, self.file.name_of(section))
        self._named_addresses = sorted(self.names)

        code = self.image.code
        starts = [address for address in self._named_addresses if address in code]
        self.extents: dict[str, range] = {}  # of each function, with its padding
        for start, stop in itertools.pairwise([*starts, code.stop]):
            name = self.names[start]
            while name in self.extents:  # Local functions of two files can share a name.
                name += "'"
            self.extents[name] = range(start, stop)

    def function(self, name: str) -> Function:
        """Return the instructions of one of the functions in `extents`."""
        extent = self.extents[name]
        descriptor = self.descriptors.get(name) or next(iter(self.descriptors.values()), None)
        disassembler = self._llvm.disassembler(
            self.image.target, descriptor.wave_size if descriptor else 64
        )
        code = self.image.memory[extent.start : extent.stop]
        function = Function(name, [], [], end=extent.stop)
        for offset, text in disassembler.listing(code):
            function.addresses.append(extent.start + offset)
            function.texts.append(text or _as_data(code[offset : offset + 4]))
        while function.texts and self._is_padding(function.texts[-1], function.addresses[-1]):
            function.texts.pop()
            function.end = function.addresses.pop()

        for index, text in enumerate(function.texts):
            if text.startswith(("s_branch", "s_cbranch", "s_call")):
                self._resolve_branch(function, index)
            elif text.startswith("s_get"):
                self._resolve_relative_address(function, index)
        return function

    def passes_lint(self, kernel: str) -> bool:
        """Return whether lint can check a kernel, and finds no fault in it."""
        return self._faulty_kernels.isdisjoint({kernel, None})

    @functools.cached_property
    def _faulty_kernels(self) -> set[str | None]:
        # Lint's tables take long to load, and few diffs need them.
        from krepro.lint.checker import check

        return {violation.kernel for violation in check(self._llvm, self.file.content, {})}

    def describe_address(self, address: int) -> str:
        """Return an address as `symbol+offset`."""
        index = bisect.bisect_right(self._named_addresses, address) - 1
        if index < 0:
            return f"{address:#x}"
        start = self._named_addresses[index]
        return self.names[start] + (f"+{address - start:#x}" if address > start else "")

    def _is_padding(self, text: str, address: int) -> bool:
        # The linker fills the gaps between sections with zeros, which gfx9 decodes as an instruction.
        return text in _PADDING or not any(self.image.memory[address : address + 4])

    def _resolve_branch(self, function: Function, index: int) -> None:
        if match := _BRANCH.fullmatch(function.texts[index]):
            words = (int(match[2]) ^ 0x8000) - 0x8000
            self._set_target(function, index, match[1], function.addresses[index] + 4 + 4 * words)

    def _resolve_relative_address(self, function: Function, index: int) -> None:
        """Rewrite the addition that turns the program counter into the address of code or of data."""
        get_pc = _GET_PC.fullmatch(function.texts[index])
        if get_pc is None:
            return
        pair, low, high = get_pc[1], f"s{get_pc[2]}", f"s{int(get_pc[2]) + 1}"
        for later in range(index + 1, min(index + 1 + _REACH_OF_GET_PC, len(function.texts))):
            addition = _ADD_OFFSET.fullmatch(function.texts[later])
            if addition is None or addition[2] not in (pair, low):
                continue
            offset = (int(addition[3], 0) + (1 << 31)) % (1 << 32) - (1 << 31)
            self._set_target(function, later, addition[1], function.addresses[index] + 4 + offset)
            for following in range(later + 1, min(later + 3, len(function.texts))):
                carry = _ADD_CARRY.fullmatch(function.texts[following])
                is_sign = carry and carry[0].split()[-1] in (
                    ("-1", "0xffffffff") if offset < 0 else ("0",)
                )
                if carry and carry[2] == high and is_sign:
                    function.texts[following] = f"{carry[1]} <high half>"
            return

    def _set_target(self, function: Function, index: int, head: str, address: int) -> None:
        """Make an instruction's last operand a target in its own function, or else a symbol."""
        target = bisect.bisect_left(function.addresses, address)
        if function.addresses[target : target + 1] == [address]:
            function.texts[index], function.targets[index] = head, target
        else:
            function.texts[index] = f"{head} <{self.describe_address(address)}>"


def _as_data(word: bytes) -> str:
    return f".long {int.from_bytes(word, 'little'):#010x}"
