"""An object's code, lowered to steps."""

import bisect
import ctypes
from collections.abc import Iterable

import numpy as np

from krepro.engines.interface import CannotRunError
from krepro.engines.machine.instructions import Machine
from krepro.engines.machine.instructions.lowering import lower
from krepro.engines.machine.native.library import NO_STEP
from krepro.engines.machine.native.steps import Kind, MissingError, Step, packed

_NO_INSTRUCTION = "no instruction"
_TRAP = [Step(Kind.TRAP)]


class Program:
    """All of it is lowered before any runs, so that every missing instruction is named at once."""

    def __init__(
        self, machine: Machine, listing: Iterable[tuple[int, str | None]], code: range
    ) -> None:
        self.code = code  # its addresses
        self.texts: dict[int, str] = {}  # by offset
        self.step_at = np.full(len(code) // 4 + 1, NO_STEP, np.uint32)
        self._lowered: dict[str | None, list[ctypes.Array[ctypes.c_char]]] = {}
        self._missing: dict[str, None] = {}
        addresses: list[int] = []
        offsets = []
        for offset, text in (*listing, (len(code), None)):
            self.texts[offset] = text or _NO_INSTRUCTION
            self.step_at[offset // 4] = len(addresses)
            for step in self._steps(machine, text):
                addresses.append(ctypes.addressof(step))
                offsets.append(offset)
        if self._missing:
            raise CannotRunError(f"the machine engine lacks {', '.join(sorted(self._missing))}")
        self.steps = np.array(addresses, np.uint64)
        self.offsets = np.array(offsets, np.uint32)

    def address_of(self, step: int) -> int:
        return self.code.start + int(self.offsets[step])

    def place_of(self, step: int) -> str:
        """Its instruction's address, as `llvm-objdump` gives it, and its text."""
        return f"0x{self.address_of(step):x} `{self.texts[int(self.offsets[step])]}`"

    def steps_at(self, address: int) -> slice:
        offset = address - self.code.start
        return slice(
            bisect.bisect_left(self.offsets, offset), bisect.bisect_right(self.offsets, offset)
        )

    def _steps(self, machine: Machine, text: str | None) -> list["ctypes.Array[ctypes.c_char]"]:
        if text not in self._lowered:
            steps = _TRAP
            try:
                steps = lower(machine, text) if text else steps
            except MissingError as error:
                mnemonics = " :: ".join(half.split()[0] for half in str(text).split(" :: "))
                self._missing[f"{mnemonics} {error}".strip()] = None
            self._lowered[text] = [ctypes.create_string_buffer(packed(step)) for step in steps]
        return self._lowered[text]
