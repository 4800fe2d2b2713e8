"""Compare the layout of every dense matrix instruction with AMD's matrix instruction calculator.

`calculator.txt` has what ROCm/amd_matrix_instruction_calculator (MIT) gave at 2ef91896. Each line has a
digest, a target, a wave size and an instruction. The digest is the start of the SHA-256 of the place of
each element of A, B and D, by block, row and column. A place is the little-endian word
`(register * 64 + lane) * 32 + bit`. The calculator knows neither gfx950 nor gfx1170 nor gfx1250.
"""

from pathlib import Path

from krepro.common.digests import sha256
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.instructions.matrix import product_of
from krepro.engines.machine.instructions.syntax import parse
from krepro.isa.chips import chip_of


def test_each_element_lies_where_the_calculator_says():
    lines = Path(__file__).with_name("calculator.txt").read_text().splitlines()
    differing = []
    for line in lines:
        digest, target, wave_size, text = line.split(" ", 3)
        machine = Machine(chip_of(target), int(wave_size), library=None)
        places = product_of(machine, parse(text)).places()
        if not sha256(b"".join(array.tobytes() for array in places)).startswith(digest):
            differing.append(line)
    assert len(lines) > 100 and differing == []
