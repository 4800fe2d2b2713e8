"""Every dense matrix instruction's layout against AMD's matrix instruction calculator.

`calculator.txt` has what ROCm/amd_matrix_instruction_calculator (MIT) gave at 2ef91896. A line starts
with the SHA-256, cut short, of the place of each element of A, B and D as a little-endian word:
`(register * 64 + lane) * 32 + bit`, by block, row and column. It does not know gfx950.
"""

import re
from pathlib import Path

from krepro.common.digests import sha256
from krepro.engines.machine.instructions import Machine, matrix
from krepro.engines.machine.instructions.chips import Chip, generation_of
from krepro.engines.machine.instructions.syntax import parse


def test_each_element_lies_where_the_calculator_says():
    lines = Path(__file__).with_name("calculator.txt").read_text().splitlines()
    differing = []
    for line in lines:
        digest, target, text = line.split(" ", 2)
        is_wmma = "wmma" in text
        machine = Machine(Chip(generation_of(target), 32 if is_wmma else 64), library=None)
        instruction = parse(text)
        read = matrix.wmma_product if is_wmma else matrix.mfma_product
        product = read(machine, instruction, re.fullmatch(matrix.PATTERN, instruction.name))
        if not sha256(b"".join(each.tobytes() for each in product.places())).startswith(digest):
            differing.append(line)
    assert len(lines) > 80 and differing == []
