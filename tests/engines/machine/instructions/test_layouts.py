"""Compare the layout of every matrix instruction with AMD's matrix instruction calculator.

`calculator.txt` has what ROCm/amd_matrix_instruction_calculator (MIT) gave at 2ef91896. Each line has a
digest, a target, a wave size and an instruction. The digest is the start of the SHA-256 of the place of
each element of A, B and D, by block, row and column. A place is the little-endian word
`(register * 64 + lane) * 32 + bit`. A sparse A has only its stored elements, and the places of their
indices come last. The calculator knows neither gfx950 nor gfx1170 nor gfx1250.
"""

from pathlib import Path

import numpy as np

from krepro.common.digests import sha256
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.instructions.matrix import product_of
from krepro.engines.machine.instructions.syntax import parse
from krepro.isa.chips import chip_of


def places_by_line():
    """Return the engine's places for each line of the calculator's results."""
    places = {}
    for line in Path(__file__).with_name("calculator.txt").read_text().splitlines():
        _, target, wave_size, text = line.split(" ", 3)
        machine = Machine(chip_of(target), int(wave_size), library=None)
        places[line] = product_of(machine, parse(text)).places()
    assert len(places) > 160
    return places


def test_each_element_lies_where_the_calculator_says():
    differing = []
    for line, places in places_by_line().items():
        arrays = [places["a"].swapaxes(1, 2), places["b"], places["c"]]
        if "indices" in places:
            arrays.append(places["indices"].swapaxes(1, 2))
        if not sha256(b"".join(array.tobytes() for array in arrays)).startswith(line.split()[0]):
            differing.append(line)
    assert differing == []


def test_the_elements_of_a_strip_lie_in_neighbouring_lanes():
    """The interpreter relies on that, and gets only the first place of each strip."""
    for line, places in places_by_line().items():
        for array in places.values():
            strips = array.reshape(-1, min(16, array.shape[-1]))
            assert (np.diff(strips) == 32).all(), line
