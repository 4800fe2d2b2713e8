"""What an op's reference is written with. It defines `cases(spec, arch)`, which yields `Case`s."""

import math
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krepro.authoring.number_types import POISON as POISON
from krepro.authoring.number_types import TYPES
from krepro.authoring.number_types import Array as Array

Triple = tuple[int, int, int]

# The largest relative error of rounding once to each type.
ROUNDING = {"bf16": 2.0**-8, "f16": 2.0**-11, "fp16": 2.0**-11, "f32": 2.0**-24, "f64": 2.0**-53}
ROUNDING |= {
    "fp8": 2.0**-4,
    "fp8_fnuz": 2.0**-4,
    "bf8": 2.0**-3,
    "bf8_fnuz": 2.0**-3,
    "fp4": 2.0**-2,
}


# What the machine engine fails a kernel for though its values may be right.
HAZARDS = ("race", "unwaited-lds", "stray-read")


def decode(stored: Array, dtype: str) -> Array:
    return TYPES[dtype].decode(stored)


def fp8_of(arch: str) -> str:
    """The type that a target's instructions mean by fp8."""
    return "fp8_fnuz" if arch.startswith("gfx94") else "fp8"


class Tensor:
    """A buffer in device memory. It is read-only unless a case expects something of it."""

    def __init__(self, name: str, values: Array, dtype: str) -> None:
        """`values` are rounded to `dtype`, which is one of `number_types.TYPES`.

        Values of fewer than 8 bits are packed, with the first in the lowest bits.
        """
        if dtype not in TYPES:
            raise ValueError(
                f"{name} has the unknown type {dtype!r}; use one of {', '.join(TYPES)}"
            )
        self.name = name
        self.dtype = dtype
        self.stored: Array = TYPES[dtype].encode(values)  # one item for each value
        self._blank: Array = None

    @classmethod
    def output(cls, name: str, shape: Sequence[int], dtype: str) -> "Tensor":
        """Filled with NaN, or with all ones where the type has none, so that a skipped element is seen."""
        tensor = cls(name, [0], dtype)
        tensor.stored = tensor._blank = np.broadcast_to(TYPES[dtype].poison()[0], shape)
        return tensor

    @classmethod
    def repeating(cls, name: str, pattern: Array, shape: Sequence[int], dtype: str) -> "Tensor":
        """A large input, made quickly. Give the pattern a prime length."""
        tensor = cls(name, pattern, dtype)
        tensor.stored = np.resize(tensor.stored, shape)
        return tensor

    def __getitem__(self, index: Any) -> Array:
        """The values that the kernel sees, as float64."""
        return decode(self.stored[index], self.dtype)

    @property
    def is_blank(self) -> bool:
        """It is an output with no first values, on which no result may depend."""
        return self.stored is self._blank

    @property
    def nbytes(self) -> int:
        return math.ceil(int(self.stored.size) * TYPES[self.dtype].bits / 8)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        shape = self.stored.shape
        return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))

    def with_layout(self) -> tuple["Tensor", bytes]:
        """The two arguments that FlyDSL makes of a tensor with run-time extents."""
        shape = self.stored.shape
        return self, struct.pack(f"<{len(shape)}i{len(shape) - 1}q", *shape, *self.strides[:-1])


@dataclass(frozen=True)
class Launch:
    """One start of a kernel."""

    grid: Triple
    # In the kernel's order. Their offsets and sizes are the object's. None is a null pointer.
    arguments: Sequence[Tensor | int | float | bytes | None]
    kernel: int = 0  # the position of the kernel among those that op.yaml declares
    workgroups: Sequence[Triple] | None = None  # a sample of the grid, for a large problem
    block: Triple | None = None  # default: the recorded one
    dynamic_lds: int | None = None  # likewise
    host: Mapping[str, int] | None = None  # what the recorded launch names, besides arguments


@dataclass(frozen=True)
class Expect:
    """`tensor[where]` ends up within `atol + rtol * |values|`. The rest must stay as it was."""

    tensor: Tensor
    values: Array
    rtol: float = 0.0
    atol: Array = 0.0
    where: Any = ...


@dataclass(frozen=True)
class Case:
    """Launches that run one after another, and the results that they must give."""

    name: str
    launches: Sequence[Launch]
    expect: Sequence[Expect]
    scratch: Sequence[Tensor] = ()  # may be written, and is not checked
    bitwise: bool = False  # the results must not depend on the order of workgroups and waves
    timed: bool = False  # if any case is, `krepro tune` times only those
    allow: Collection[str] = ()  # those of HAZARDS that are known, and held to be harmless
