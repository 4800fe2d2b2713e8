"""Lower all of an object's code to steps, and map each step back to its instruction."""

import bisect
import itertools
from collections.abc import Iterable

import numpy as np

from krepro.engines.interface import CannotRunError
from krepro.engines.machine.native.library import NO_STEP
from krepro.engines.machine.step_cache import StepCache
from krepro.isa.disassembler import Line


class Program:
    """An object's code as the arrays of steps that the interpreter runs.

    All the code is lowered before any of it runs, so that one error names every instruction that is
    not modelled, whether or not a case would reach it.
    """

    def __init__(self, cache: StepCache, listing: Iterable[Line], code: range) -> None:
        self.machine = cache.machine
        self.code = code  # the addresses of the code in the object
        # A wave that runs past the end of the code finds a word that is no instruction there.
        self._texts_by_offset = dict([*listing, (len(code), None)])
        # This list keeps the steps alive.
        self._instructions = [cache.lower(text) for text in self._texts_by_offset.values()]
        if missing := {lowered.missing for lowered in self._instructions if lowered.missing}:
            raise CannotRunError(f"the machine engine lacks {', '.join(sorted(missing))}")

        offsets = np.array([*self._texts_by_offset, len(code) + 4], np.uint32)
        addresses = [lowered.addresses for lowered in self._instructions]
        step_counts = np.array([len(each) for each in addresses])
        self.step_at = np.full(len(code) // 4 + 1, NO_STEP, np.uint32)  # for each word of the code
        self.step_at[offsets[:-1] // 4] = np.cumsum(step_counts) - step_counts

        # These three have an item for each step.
        self.steps = np.fromiter(itertools.chain.from_iterable(addresses), np.uint64)
        self.next_offsets = np.repeat(offsets[1:], step_counts)
        self._offsets: list[int] = np.repeat(offsets[:-1], step_counts).tolist()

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
        text = self._texts_by_offset[self._offsets[step]] or "no instruction"
        return f"0x{self.address_of(step):x} `{text}`"
