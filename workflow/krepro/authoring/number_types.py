"""The element types that a `Tensor` may have, and how their values are stored.

`TYPES` has each type by its name:

| Name | Type |
|---|---|
| `f16` or `fp16`, `f32`, `f64` | IEEE 754 floating point |
| `bf16` | bfloat16 |
| `i4`, `i8` or `int8`, `i16`, `i32`, `i64` | signed integers |
| `u4`, `u8`, `u16`, `u32`, `u64` | unsigned integers |
| `fp8`, `bf8` | the Open Compute Project's E4M3 and E5M2, as on gfx950 and gfx12 |
| `fp8_fnuz`, `bf8_fnuz` | gfx942's E4M3 and E5M2, with no infinity and no negative zero |
| `fp6`, `bf6`, `fp4` | the Open Compute Project's E2M3, E3M2 and E2M1, with no infinity and no NaN |

The bit pattern that stores a value is called its code.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
"""A NumPy array, or anything that NumPy converts to one, such as a list or a number."""

POISON = 0xFF
"""The byte that fills unset memory. Repeated, it is a NaN in most floating-point types."""


@dataclass(frozen=True)
class NumberType:
    """An element type, with the conversions between its values and their stored form.

    This class itself serves the types that NumPy has. Subclasses implement the others.

    Attributes:
        bits: The width of one value in device memory.
        storage: The name of the NumPy dtype that holds one stored value. A value of fewer than 8
            bits has a byte to itself until it is packed into device memory.
    """

    bits: int
    storage: str

    def encode(self, values: Array) -> Array:
        """Convert values to this type, and return them as a contiguous array of `storage`."""
        return np.ascontiguousarray(values, dtype=self.storage)

    def decode(self, stored: Array) -> Array:
        """Return the float64 values of an array in the stored form."""
        return np.asarray(stored, dtype=np.float64)

    def poison(self) -> Array:
        """Return a one-element array with the stored value that marks an unset element.

        That value is a NaN, or has all of its bits set if the type has no NaN.
        """
        return np.full(np.dtype(self.storage).itemsize, POISON, np.uint8).view(self.storage)

    def extremes(self) -> tuple[Any, Any]:
        """Return the type's least and greatest finite values."""
        if self.bits <= 16:
            values = self.every_value()
            finite = values[np.isfinite(values)]
            return finite.min(), finite.max()
        limits = np.finfo(self.storage) if "float" in self.storage else np.iinfo(self.storage)
        return limits.min, limits.max

    def every_value(self) -> Array:
        """Return the float64 value of every code, indexed by code.

        The array has `2**bits` elements, so this is practical only for types of up to 16 bits.
        """
        codes = np.arange(1 << self.bits, dtype=f"u{np.dtype(self.storage).itemsize}")
        with np.errstate(invalid="ignore"):
            return self.decode(codes.view(self.storage))


class _BrainFloat(NumberType):
    """The type bfloat16, which is the upper half of a float32."""

    def encode(self, values: Array) -> Array:
        bits = np.ascontiguousarray(values, dtype=np.float32).view(np.uint32)
        # Adding the lowest bit that is kept makes ties round to even.
        rounded = bits >> 16  # The other operations work in place, which is much faster.
        rounded &= 1
        rounded += 0x7FFF
        rounded += bits
        rounded >>= 16
        return super().encode(rounded)

    def decode(self, stored: Array) -> Array:
        return super().decode((np.asarray(stored).astype(np.uint32) << 16).view(np.float32))


@dataclass(frozen=True)
class _Nibble(NumberType):
    """An integer type of 4 bits. Values out of range wrap around."""

    least: int  # -8 if the type is signed, and 0 if not

    def encode(self, values: Array) -> Array:
        return super().encode(np.asarray(values, dtype=np.int64) & 0xF)

    def decode(self, stored: Array) -> Array:
        return (super().decode(stored) - self.least) % 16 + self.least

    def poison(self) -> Array:
        return super().poison() & 0xF


@dataclass(frozen=True)
class _SmallFloat(NumberType):
    """A floating-point type of 8 bits or fewer.

    Values round to the nearest, with ties to even. Values out of range saturate.
    """

    mantissa_bits: int
    bias: int  # of the exponent
    nans: tuple[int, ...] = ()  # the codes that are NaN
    infinity: int | None = None  # the code of positive infinity

    @property
    def _sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @functools.cached_property
    def _values(self) -> Array:
        """The value of every code, indexed by code."""
        sign, magnitude = np.divmod(np.arange(1 << self.bits), self._sign_bit)
        exponent, mantissa = np.divmod(magnitude, 1 << self.mantissa_bits)
        significand = mantissa / (1 << self.mantissa_bits) + (exponent > 0)
        values = np.ldexp(significand, np.maximum(exponent, 1) - self.bias)
        values[magnitude == self.infinity] = np.inf
        values[list(self.nans)] = np.nan
        return np.where(sign, -values, values)

    def encode(self, values: Array) -> Array:
        values = np.atleast_1d(np.asarray(values, dtype=np.float64))
        positive = self._values[: self._sign_bit]
        magnitudes = positive[np.isfinite(positive)]
        midpoints = (magnitudes[:-1] + magnitudes[1:]) / 2
        # The two searches differ only for a tie, and then the even code is chosen.
        lower = np.searchsorted(midpoints, abs(values), "left")
        upper = np.searchsorted(midpoints, abs(values), "right")
        codes = np.where(lower % 2, upper, lower)

        # In the fnuz types, the code of negative zero is the NaN.
        has_negative_zero = self._sign_bit not in self.nans
        is_negative = np.signbit(values) & ((codes > 0) | has_negative_zero)
        codes = codes | (self._sign_bit * is_negative)
        return super().encode(np.where(np.isnan(values), self.poison(), codes))

    def decode(self, stored: Array) -> Array:
        return self._values[stored]

    def poison(self) -> Array:
        return np.array([max(self.nans, default=(1 << self.bits) - 1)], np.uint8)


TYPES: dict[str, NumberType] = {
    **{f"f{bits}": NumberType(bits, f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": NumberType(bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": NumberType(bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "bf16": _BrainFloat(16, "uint16"),
    "i4": _Nibble(4, "uint8", least=-8),
    "u4": _Nibble(4, "uint8", least=0),
    "fp8": _SmallFloat(8, "uint8", mantissa_bits=3, bias=7, nans=(0x7F, 0xFF)),
    "bf8": _SmallFloat(
        8,
        "uint8",
        mantissa_bits=2,
        bias=15,
        nans=(0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF),
        infinity=0x7C,
    ),
    "fp6": _SmallFloat(6, "uint8", mantissa_bits=3, bias=1),
    "bf6": _SmallFloat(6, "uint8", mantissa_bits=2, bias=3),
    "fp4": _SmallFloat(4, "uint8", mantissa_bits=1, bias=1),
    "fp8_fnuz": _SmallFloat(8, "uint8", mantissa_bits=3, bias=8, nans=(0x80,)),
    "bf8_fnuz": _SmallFloat(8, "uint8", mantissa_bits=2, bias=16, nans=(0x80,)),
}
"""Each element type, by the name that `Tensor` takes as its `dtype`."""

TYPES |= {"fp16": TYPES["f16"], "int8": TYPES["i8"]}
