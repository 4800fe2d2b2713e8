"""The machine that instructions are lowered for, with helpers that build common steps."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import Library
from krepro.engines.machine.native.steps import NOTHING, Meaning, Operand, Step, register
from krepro.isa.chips import Chip

# No instruction can name the spare registers. They hold values between an instruction's steps.
SPARE_VGPR = register(steps.FIRST_SPARE_VGPR)
SPARE_SGPR = register(steps.FIRST_SPARE_SGPR)
CLOCK = SPARE_SGPR.word(4, words=2)  # This one keeps its value from one instruction to the next.
SCC = register(steps.SCC)
MODE = register(steps.MODE)


@dataclass(frozen=True)
class Machine:
    """A chip, a wave size and the interpreter's tables: all that an instruction's steps depend on."""

    chip: Chip
    wave_size: int
    library: Library

    @property
    def exec(self) -> Operand:
        """The mask of the active lanes."""
        return steps.mask(steps.EXEC, self.wave_size)

    @property
    def vcc(self) -> Operand:
        """The mask that vector comparisons and carries go to by default."""
        return steps.mask(steps.VCC, self.wave_size)

    @property
    def spare_mask(self) -> Operand:
        """A mask of lanes in the spare SGPRs."""
        return steps.mask(SPARE_SGPR.number, self.wave_size)

    def scalar(self, row: str, output: Operand, *inputs: Operand) -> Step:
        """Return a step that runs a row of the tables once."""
        return self.library.row(row).step(output, inputs)

    def vector(self, row: str, output: Operand, *inputs: Operand) -> Step:
        """Return a step that runs a row of the tables for each active lane."""
        return self.library.row(row).step(output, inputs, self.exec)

    def move(self, output: Operand, value: Operand, lanes: Operand = NOTHING) -> Step:
        """Return a step that copies a value: for `lanes`, or as a scalar if no lanes are given."""
        row = self.library.row(f"v_mov_b{32 * output.words}")
        return row.step(output, [value._replace(meaning=Meaning.BITS)], lanes)

    def in_parallel(self, first: Step, second: Step) -> list[Step]:
        """Return steps that act as if two vector steps both read their inputs before either wrote."""
        (output,) = first.outputs
        if not any(output.overlaps(operand) for operand in second.inputs):
            return [first, second]
        into_spare = first._replace(outputs=[output._replace(number=SPARE_VGPR.number)])
        return [into_spare, second, self.move(output, SPARE_VGPR.word(0, output.words), self.exec)]


# A function that lowers an instruction. It also gets the match of its pattern with the mnemonic.
Lowering = Callable[[Machine, Instruction, re.Match[str]], Iterable[Step]]
