import numpy as np
import pytest

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Tensor
from krepro.engines.buffers import Buffer


@pytest.mark.parametrize(
    ("name", "largest", "least"),
    [
        ("fp8", 448, 2.0**-9),
        ("bf8", 57344, 2.0**-16),
        ("fp8_fnuz", 240, 2.0**-10),
        ("bf8_fnuz", 57344, 2.0**-17),
        ("fp6", 7.5, 0.125),
        ("bf6", 28, 0.0625),
        ("fp4", 6, 0.5),
    ],
)
def test_a_small_float_has_its_published_range_and_rounds_ties_to_even(name, largest, least):
    values = [1e9, -1e9, least, least / 2, 1.5 * least, -least / 4]
    assert list(Tensor("x", values, name)[...]) == [largest, -largest, least, 0, 2 * least, 0]
    all_values = TYPES[name].every_value()
    finite_codes = np.flatnonzero(np.isfinite(all_values))
    assert np.array_equal(TYPES[name].encode(all_values[finite_codes]), finite_codes)
    assert np.isnan(Tensor.output("y", [1], name)[0]) == (TYPES[name].bits == 8)


def test_fp4_is_packed_with_the_first_value_low():
    tensor = Tensor("x", [[0.5, -6, 1]], "fp4")
    buffer = Buffer.of(tensor, is_writable=True)
    buffer.fill(tensor, tensor.stored)
    assert buffer.bytes.tolist() == [0xF1, 0x02]
    assert np.array_equal(buffer.codes(tensor), tensor.stored)


def test_an_unknown_type_is_refused():
    with pytest.raises(ValueError, match="x has the unknown type 'fp3'"):
        Tensor("x", [0], "fp3")
