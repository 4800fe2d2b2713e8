"""Tests that plant one fault in a real kernel of the catalog, and expect a case to find it."""

import re

import pytest

from support import CONV, CONV_ROW, RMSNORM, RMSNORM_ROW


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (f"{RMSNORM}/kernel.py", "mean + self.epsilon", "mean + 1e-6", "values are wrong"),
        ("flydsl/blocks/reduce.py", "        fx.barrier()\n", "", "is nan|has a race in LDS"),
        (
            f"{RMSNORM}/kernel.py",
            "(y, self.index, self.width)",
            "(y, self.index + 1, self.width)",
            "past the end of y",
        ),
        (f"{RMSNORM}/kernel.py", "if self.spec.store_rstd:", "if True:", "to gamma, an input"),
        (
            f"{CONV}/kernel.py",
            "ACCUMULATOR, weights, patch,",
            "ACCUMULATOR, patch, weights,",
            "values are wrong",
        ),
    ],
    ids=[
        "wrong epsilon",
        "missing barrier",
        "write past the end",
        "inv_rms in inference",
        "transposed fragment",
    ],
)
def test_a_planted_fault_is_found(empty, file, old, new, expected, toolchain):
    if file.startswith(CONV):
        empty.add_catalog_op(CONV, "gfx950", CONV_ROW)
    else:
        empty.add_catalog_op(RMSNORM, "gfx942", RMSNORM_ROW)
    empty.edit(file, old, new)
    empty.regenerate()
    outcome = empty.krepro("numerics")
    assert outcome.code == 1 and re.search(expected, outcome.out)
