"""Lower each distinct instruction only once, for all the objects of a folder."""

import ctypes
from typing import NamedTuple

from krepro.engines.machine.instructions.lowering import lower
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.native.steps import STEP_BYTES, Kind, NotModelledError, Step, pack

_MOST_INSTRUCTIONS = 50_000  # Each takes about 1 KB.


class Lowered(NamedTuple):
    """An instruction's steps in their C form, or the reason why it has none."""

    addresses: range = range(0)  # of the steps
    memory: bytes = b""  # which holds them, and must live as long as they are used
    missing: str | None = None  # the instruction's name, if it is not modelled


class StepCache:
    """The lowered instructions of one machine, by their text.

    The objects of a folder come from one source, and so have most of their instructions in common.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._by_text: dict[str | None, Lowered] = {}

    def lower(self, text: str | None) -> Lowered:
        """Return an instruction's steps. A word that is no instruction has no text, and traps."""
        lowered = self._by_text.get(text)
        if lowered is None:
            if len(self._by_text) == _MOST_INSTRUCTIONS:
                self._by_text.clear()
            lowered = self._by_text[text] = self._lower_anew(text)
        return lowered

    def _lower_anew(self, text: str | None) -> Lowered:
        if not text:
            return _in_c_form([Step(Kind.TRAP)])
        try:
            return _in_c_form(lower(self.machine, text))
        except NotModelledError as error:
            mnemonics = " :: ".join(half.split()[0] for half in text.split(" :: "))
            return Lowered(missing=f"{mnemonics} {error}".strip())


def _in_c_form(steps: list[Step]) -> Lowered:
    memory = b"".join(map(pack, steps))
    start = ctypes.c_void_p.from_buffer(ctypes.c_char_p(memory)).value or 0
    return Lowered(range(start, start + len(memory), STEP_BYTES), memory)
