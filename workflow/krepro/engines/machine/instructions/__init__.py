"""Lower instructions to steps. `lowering` is the way in.

Each family of instructions has a module, and in it a table, `LOWERINGS`, from a pattern of mnemonics to
the function that lowers them.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from krepro.engines.machine.instructions.chips import Chip
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import Library
from krepro.engines.machine.native.steps import NOTHING, Operand, Step, register

SPARE_VGPR = register(steps.FIRST_SPARE_VGPR)
SPARE_SGPR = register(steps.FIRST_SPARE_SGPR)
SCC = register(steps.SCC)
MODE = register(steps.MODE)


@dataclass(frozen=True)
class Machine:
    """What instructions are lowered for."""

    chip: Chip
    library: Library

    @property
    def exec(self) -> Operand:
        """The mask of the active lanes."""
        return steps.mask(steps.EXEC, self.chip.wave_size)

    @property
    def vcc(self) -> Operand:
        return steps.mask(steps.VCC, self.chip.wave_size)

    def scalar(self, row: str, output: Operand, *inputs: Operand) -> Step:
        return self.library.row(row).step(output, inputs)

    def vector(self, row: str, output: Operand, *inputs: Operand) -> Step:
        return self.library.row(row).step(output, inputs, self.exec)

    def move(self, output: Operand, value: Operand, lanes: Operand = NOTHING) -> Step:
        row = self.library.row(f"v_mov_b{32 * output.words}")
        return row.step(output, [value._replace(treatment=steps.Treatment.BITS)], lanes)

    def together(self, first: Step, second: Step) -> list[Step]:
        """Two vector steps that both read before either writes."""
        (output,) = first.outputs
        if not any(map(output.overlaps, second.inputs)):
            return [first, second]
        held = first._replace(outputs=[output._replace(number=SPARE_VGPR.number)])
        return [held, second, self.move(output, SPARE_VGPR, self.exec)]


Lowering = Callable[[Machine, Instruction, re.Match[str]], Iterable[Step]]
