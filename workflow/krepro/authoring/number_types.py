"""The types that a `Tensor` may have, and how each is stored."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # anything that NumPy takes as one
POISON = 0xFF  # a NaN in most floating-point types


@dataclass(frozen=True)
class NumberType:
    """One that NumPy has. A type of fewer than 8 bits is held in a byte until it is packed."""

    bits: int
    storage: str

    def encode(self, values: Array) -> Array:
        return np.ascontiguousarray(values, dtype=self.storage)

    def decode(self, stored: Array) -> Array:
        return np.asarray(stored, dtype=np.float64)

    def poison(self) -> Array:
        return np.full(np.dtype(self.storage).itemsize, POISON, np.uint8).view(self.storage)

    def extremes(self) -> tuple[Any, Any]:
        """Return its least and its greatest finite value."""
        if self.bits <= 16:
            values = self.every_value()
            return values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
        limits = np.finfo(self.storage) if "float" in self.storage else np.iinfo(self.storage)
        return limits.min, limits.max

    def every_value(self) -> Array:
        """By code."""
        codes = np.arange(1 << self.bits, dtype=f"u{np.dtype(self.storage).itemsize}")
        with np.errstate(invalid="ignore"):
            return self.decode(codes.view(self.storage))


class _BrainFloat(NumberType):
    def encode(self, values: Array) -> Array:
        bits = np.ascontiguousarray(values, dtype=np.float32).view(np.uint32)
        return super().encode((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16)  # ties go to even

    def decode(self, stored: Array) -> Array:
        return super().decode((np.asarray(stored).astype(np.uint32) << 16).view(np.float32))


@dataclass(frozen=True)
class _Nibble(NumberType):
    least: int

    def encode(self, values: Array) -> Array:
        return super().encode(np.asarray(values, dtype=np.int64) & 0xF)

    def decode(self, stored: Array) -> Array:
        return (super().decode(stored) - self.least) % 16 + self.least

    def poison(self) -> Array:
        return super().poison() & 0xF


@dataclass(frozen=True)
class _SmallFloat(NumberType):
    """Values round to the nearest, ties to even, and to the largest if they are out of range."""

    mantissa_bits: int
    bias: int
    nans: tuple[int, ...] = ()  # their codes
    infinity: int | None = None

    @functools.cached_property
    def _values(self) -> Array:
        sign, magnitude = np.divmod(np.arange(1 << self.bits), 1 << self.bits - 1)
        exponent, mantissa = np.divmod(magnitude, 1 << self.mantissa_bits)
        fraction = mantissa / (1 << self.mantissa_bits) + (exponent > 0)
        values = np.ldexp(fraction, np.maximum(exponent, 1) - self.bias)
        values[magnitude == self.infinity] = np.inf
        values[list(self.nans)] = np.nan
        return np.where(sign, -values, values)

    def encode(self, values: Array) -> Array:
        values = np.atleast_1d(np.asarray(values, dtype=np.float64))
        sign = 1 << self.bits - 1
        sizes = self._values[:sign][np.isfinite(self._values[:sign])]
        middles = (sizes[:-1] + sizes[1:]) / 2
        below, above = (np.searchsorted(middles, abs(values), side) for side in _SIDES)
        codes = np.where(below % 2, above, below)
        has_a_sign = np.signbit(values) & ((codes > 0) | (sign not in self.nans))
        return super().encode(np.where(np.isnan(values), self.poison(), codes | sign * has_a_sign))

    def decode(self, stored: Array) -> Array:
        return self._values[stored]

    def poison(self) -> Array:
        return np.array([max(self.nans, default=(1 << self.bits) - 1)], np.uint8)


_SIDES: tuple[Any, ...] = ("left", "right")

TYPES: dict[str, NumberType] = {
    **{f"f{bits}": NumberType(bits, f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": NumberType(bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": NumberType(bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "bf16": _BrainFloat(16, "uint16"),
    "i4": _Nibble(4, "uint8", -8),
    "u4": _Nibble(4, "uint8", 0),
    # As the Open Compute Project has them: gfx950's and gfx12's.
    "fp8": _SmallFloat(8, "uint8", 3, 7, (0x7F, 0xFF)),
    "bf8": _SmallFloat(8, "uint8", 2, 15, (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF), 0x7C),
    "fp6": _SmallFloat(6, "uint8", 3, 1),
    "bf6": _SmallFloat(6, "uint8", 2, 3),
    "fp4": _SmallFloat(4, "uint8", 1, 1),
    # gfx942's, with no infinity and no negative zero.
    "fp8_fnuz": _SmallFloat(8, "uint8", 3, 8, (0x80,)),
    "bf8_fnuz": _SmallFloat(8, "uint8", 2, 16, (0x80,)),
}
TYPES |= {"fp16": TYPES["f16"], "int8": TYPES["i8"]}
