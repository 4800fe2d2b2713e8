"""Lower each distinct instruction only once, for all the objects of a folder.

Most instructions differ from an earlier one only in their vector registers. So an instruction is
lowered as a template, with stand-ins for those registers, and the real numbers are put into its steps.
"""

import re
from array import array
from typing import NamedTuple

from krepro.engines.machine.instructions.lowering import lower
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import Kind, NotModelledError, Step

_MOST_INSTRUCTIONS = 50_000  # Each takes about 1 KB.

_VECTOR_OPERAND = re.compile(r"\b([va])(?:(\d+)\b|\[(\d+):(\d+)\])")
_FIRST_REGISTERS = {"v": steps.FIRST_VGPR, "a": steps.FIRST_AGPR}
# The stand-in for an instruction's nth distinct operand starts at register 32 * n, counting from 1.
_STAND_IN_SIZE, _MOST_STAND_INS = 32, 7
# `_fill_template` finds a stand-in's first register by rounding a register's number down.
assert all(first % _STAND_IN_SIZE == 0 for first in _FIRST_REGISTERS.values())


class Lowered(NamedTuple):
    """An instruction's steps in their C form, or the reason why it has none."""

    words: "array[int]"
    missing: str | None = None  # the instruction's name, if it is not modelled

    @property
    def addresses(self) -> range:
        """The address of each step. It is valid while `words` lives."""
        start, count = self.words.buffer_info()
        return range(start, start + 4 * count, steps.STEP_BYTES)


class _Template(NamedTuple):
    lowered: Lowered
    # The index of each word that holds a register's number, and that number.
    registers: list[tuple[int, int]]


class StepCache:
    """The lowered instructions of one machine, by their text."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._by_text: dict[str | None, Lowered] = {}
        self._templates: dict[str, _Template] = {}

    def lower(self, text: str | None) -> Lowered:
        """Return an instruction's steps. A word that is no instruction has no text, and traps."""
        lowered = self._by_text.get(text)
        if lowered is None:
            if len(self._by_text) == _MOST_INSTRUCTIONS:
                self._by_text.clear()
                self._templates.clear()
            lowered = self._by_text[text] = self._fill_template(text or "")
        return lowered

    def _fill_template(self, text: str) -> Lowered:
        template_text, shifts = _with_stand_ins(text)
        if template_text not in self._templates:
            self._templates[template_text] = self._make_template(template_text)
        template = self._templates[template_text]
        words = template.lowered.words[:]
        for index, number in template.registers:
            stand_in = number - number % _STAND_IN_SIZE
            words[index] += shifts.get(stand_in, 0)
        return Lowered(words, template.lowered.missing)

    def _make_template(self, text: str) -> _Template:
        try:
            its_steps = lower(self.machine, text) if text else [Step(Kind.TRAP)]
        except NotModelledError as error:
            mnemonics = " :: ".join(half.split()[0] for half in text.split(" :: "))
            return _Template(Lowered(array("I"), f"{mnemonics} {error}".strip()), [])
        words = array("I", b"".join(map(steps.pack, its_steps)))
        indices = steps.register_word_indices(len(its_steps))
        registers = [(index, words[index]) for index in indices if words[index] >= steps.FIRST_VGPR]
        return _Template(Lowered(words), registers)


def _with_stand_ins(text: str) -> tuple[str, dict[int, int]]:
    """Return an instruction's template, and for each stand-in's first register how far off the real one is.

    The steps depend on which operands overlap. So an instruction is its own template if two do so in part.
    """
    stand_ins: dict[str, str] = {}
    shifts: dict[int, int] = {}
    used_registers = 0  # a bit for each
    parts, position = [], 0
    for match in _VECTOR_OPERAND.finditer(text):
        if match[0] not in stand_ins:
            file, single, first, last = match.groups()
            start = int(single or first)
            size = int(single or last) - start + 1
            registers = ((1 << size) - 1) << (_FIRST_REGISTERS[file] + start)
            if (
                used_registers & registers
                or size > _STAND_IN_SIZE
                or len(shifts) == _MOST_STAND_INS
            ):
                return text, {}
            used_registers |= registers
            new = _STAND_IN_SIZE * (len(shifts) + 1)
            stand_ins[match[0]] = f"{file}{new}" if single else f"{file}[{new}:{new + size - 1}]"
            shifts[_FIRST_REGISTERS[file] + new] = start - new
        parts += [text[position : match.start()], stand_ins[match[0]]]
        position = match.end()
    return "".join(parts) + text[position:], shifts
