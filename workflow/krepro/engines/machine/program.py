"""Lower all of an object's code to steps, and map each step back to its instruction."""

import bisect
import ctypes
import itertools
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from krepro.engines.interface import CannotRunError
from krepro.engines.machine.instructions.lowering import lower
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.native.library import NO_STEP
from krepro.engines.machine.native.steps import Kind, NotModelledError, Step, pack
from krepro.isa.disassembler import Line

_PackedStep: TypeAlias = "ctypes.Array[ctypes.c_char]"


class Program:
    """An object's code as the arrays of steps that the interpreter runs.

    All the code is lowered before any of it runs, so that one error names every instruction that is
    not modelled, whether or not a case would reach it.
    """

    def __init__(self, machine: Machine, listing: Iterable[Line], code: range) -> None:
        self.machine = machine
        self.code = code  # the addresses of the code in the object
        self.step_at = np.full(len(code) // 4 + 1, NO_STEP, np.uint32)  # for each word of the code
        self._texts_by_offset: dict[int, str] = {}
        # Instructions with the same text share their steps. This also keeps those steps alive.
        self._steps_by_text: dict[str | None, list[_PackedStep]] = {}
        self._missing: set[str] = set()

        addresses: list[int] = []
        offsets, next_offsets = [], []
        # A wave that runs past the end of the code finds a word that is no instruction there.
        lines = [*listing, (len(code), None), (len(code) + 4, None)]
        for (offset, text), (next_offset, _) in itertools.pairwise(lines):
            self._texts_by_offset[offset] = text or "no instruction"
            self.step_at[offset // 4] = len(addresses)
            if text not in self._steps_by_text:
                self._steps_by_text[text] = self._lower(text)
            for step in self._steps_by_text[text]:
                addresses.append(ctypes.addressof(step))
                offsets.append(offset)
                next_offsets.append(next_offset)
        if self._missing:
            raise CannotRunError(f"the machine engine lacks {', '.join(sorted(self._missing))}")

        # These three have an item for each step.
        self.steps = np.array(addresses, np.uint64)
        self.next_offsets = np.array(next_offsets, np.uint32)
        self._offsets = offsets

    def first_step_at(self, address: int) -> int | None:
        """Return the step that a jump to an address leads to, or None if no instruction starts there."""
        offset = address - self.code.start
        if address not in self.code or offset not in self._texts_by_offset:
            return None
        return int(self.step_at[offset // 4])

    def steps_at(self, address: int) -> slice:
        """Return the steps of the instruction at an address."""
        offset = address - self.code.start
        first = bisect.bisect_left(self._offsets, offset)
        return slice(first, bisect.bisect_right(self._offsets, offset))

    def address_of(self, step: int) -> int:
        """Return the address of a step's instruction, as `llvm-objdump` prints it."""
        return self.code.start + self._offsets[step]

    def describe(self, step: int) -> str:
        """Return the address and the text of a step's instruction, for a message."""
        return f"0x{self.address_of(step):x} `{self._texts_by_offset[self._offsets[step]]}`"

    def _lower(self, text: str | None) -> list[_PackedStep]:
        """Return an instruction's steps in their C form, or record that it is not modelled."""
        if not text:
            return [ctypes.create_string_buffer(pack(Step(Kind.TRAP)))]
        try:
            steps = lower(self.machine, text)
        except NotModelledError as error:
            mnemonics = " :: ".join(half.split()[0] for half in text.split(" :: "))
            self._missing.add(f"{mnemonics} {error}".strip())
            return []
        return [ctypes.create_string_buffer(pack(step)) for step in steps]
