import numpy as np
import pytest

from krepro.authoring.numerics import ROUNDING, Expect, Tensor
from krepro.engines.cases.compare import are_equal, describe_wrong_values


def float32_codes(value):
    return np.full(1, value, np.float32).view(np.uint32)


def test_values_that_differ_only_by_rounding_get_more_digits_and_a_hint():
    expect = Expect(Tensor.output("y", [1], "f32"), [1 + 2e-7], rtol=ROUNDING["f32"])
    message = describe_wrong_values(expect, float32_codes(1))
    assert "is 1, not 1.0000002" in message and "raise `rtol`" in message
    assert "rtol" not in describe_wrong_values(expect, float32_codes(2))


def test_64_bit_integers_are_compared_exactly():
    expect = Expect(Tensor.output("y", [1], "i64"), [2**60 + 1])
    assert describe_wrong_values(expect, np.array([2**60 + 1], np.uint64)) is None
    message = describe_wrong_values(expect, np.array([2**60], np.uint64))
    assert f"is {2**60}, not {2**60 + 1}" in message


@pytest.mark.parametrize("shape", [(), (5,), (700_001,), (1001, 701), (2, 3, 300_000)])
def test_arrays_of_any_size_differ_if_their_last_elements_do(shape):
    zeros = np.broadcast_to(np.uint8(0), shape)
    changed = zeros.copy()
    assert are_equal(changed, zeros)
    changed.flat[-1] = 1
    assert not are_equal(changed, zeros)
