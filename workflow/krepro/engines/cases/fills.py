"""The garbage with which a case's uninitialised outputs are filled before each run."""

import enum

import numpy as np

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Array, Tensor
from krepro.engines.buffers import codes_of


class Fill(enum.Enum):
    """A kind of garbage for an output to start with. The value describes it in messages."""

    POISON = "NaN"
    MIXED = "huge numbers and zeros"
    GREATEST = "the greatest number"
    LEAST = "the least number"
    ZERO = "zero"
    # These two are huge numbers at any width, for bytes that the kernel reads as another type.
    POSITIVE_BYTES = "the byte 0x7A everywhere"
    NEGATIVE_BYTES = "the byte 0xFA everywhere"


EXTREME_FILLS = (Fill.GREATEST, Fill.LEAST, Fill.ZERO, Fill.POSITIVE_BYTES, Fill.NEGATIVE_BYTES)

_REPEATED_BYTES = {
    Fill.POSITIVE_BYTES: 0x7A7A_7A7A_7A7A_7A7A,
    Fill.NEGATIVE_BYTES: 0xFAFA_FAFA_FAFA_FAFA,
}
# A huge positive number, zero and a huge negative number. Each type takes the top bits that it needs.
_MIXED_PATTERNS = (0x7A5A << 48, 0, 0xFA5A << 48)


def initial_codes(tensor: Tensor, fill: Fill) -> Array:
    """Return the bit patterns that a tensor starts a run with.

    The fill applies only to an uninitialised output. Any other tensor starts with its own values.
    """
    codes = codes_of(tensor)
    if fill is Fill.POISON or not tensor.is_blank:
        return codes
    number_type = TYPES[tensor.dtype]
    if fill in _REPEATED_BYTES:
        return np.full_like(codes, _REPEATED_BYTES[fill] % (1 << number_type.bits))
    if fill is Fill.MIXED:
        if codes.ndim == 0:
            return codes
        patterns = [pattern >> (64 - number_type.bits) for pattern in _MIXED_PATTERNS]
        row = np.resize(np.array(patterns, codes.dtype), codes.shape[-1])
        return np.broadcast_to(row, codes.shape)

    least, greatest = number_type.extremes()
    value = {Fill.GREATEST: greatest, Fill.LEAST: least, Fill.ZERO: 0}[fill]
    code = number_type.encode([value]).view(codes.dtype)[0]
    return np.broadcast_to(code, codes.shape)
