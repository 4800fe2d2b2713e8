"""Real kernels of the catalog, each with one fault planted."""

import re

import numpy as np
import pytest

from krepro.authoring.numerics import ROUNDING, Expect, Tensor
from krepro.engines.cases.judge import _wrong_values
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


def test_values_that_differ_by_rounding_are_shown_apart_with_a_hint():
    y = Tensor.output("y", [1], "f32")
    expect = Expect(y, [1 + 2e-7], rtol=ROUNDING["f32"])
    fault = _wrong_values(expect, np.ones(1, np.float32).view(np.uint32))
    assert "is 1, not 1.0000002" in fault and "raise `rtol`" in fault
    assert "rtol" not in _wrong_values(expect, np.full(1, 2, np.float32).view(np.uint32))
