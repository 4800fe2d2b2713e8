import struct

import numpy as np

from krepro.authoring.numerics import Tensor


def test_bf16_rounds_to_nearest_and_ties_to_even():
    step = 2.0**-7
    values = [1 + step / 2, 1 + 3 * step / 2, 1 + 0.6 * step]
    assert list(Tensor("x", values, "bf16")[...]) == [1, 1 + 2 * step, 1 + step]


def test_an_output_starts_as_nan():
    for dtype in ("bf16", "f16", "f32"):
        assert np.isnan(Tensor.output("y", [2, 3], dtype)[...]).all()


def test_a_layout_has_every_extent_and_all_strides_but_the_last():
    _, layout = Tensor.output("y", [2, 3, 4], "f32").with_layout()
    assert struct.unpack("<3i2q", layout) == (2, 3, 4, 12, 4)
