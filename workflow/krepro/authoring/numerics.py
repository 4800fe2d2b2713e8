"""What an op's reference is written with. It defines `cases(spec, arch)`, which yields `Case`s."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any  # anything that NumPy takes as one
Triple = tuple[int, int, int]

_STORAGE = {
    "bf16": "uint16",
    "f16": "float16",
    "fp16": "float16",
    "f32": "float32",
    "f64": "float64",
}
_STORAGE |= {"i8": "int8", "u8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64"}
# The largest relative error of rounding once to each type.
ROUNDING = {"bf16": 2.0**-8, "f16": 2.0**-11, "fp16": 2.0**-11, "f32": 2.0**-24}
POISON = 0xFF  # a NaN in every floating-point type


def decode(stored: Array, dtype: str) -> Array:
    if dtype == "bf16":
        stored = (np.asarray(stored).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(stored, dtype=np.float64)


class Tensor:
    """A buffer in device memory. It is read-only unless a case expects something of it."""

    def __init__(self, name: str, values: Array, dtype: str) -> None:
        """`values` are rounded to `dtype`: bf16, f16, f32, f64, i8, u8, i16, i32 or i64."""
        self.name = name
        self.dtype = dtype
        if dtype == "bf16":
            bits = np.ascontiguousarray(values, dtype=np.float32).view(np.uint32)
            values = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16  # to nearest, ties to even
        self.stored: Array = np.ascontiguousarray(values, dtype=_STORAGE[dtype])

    @classmethod
    def output(cls, name: str, shape: Sequence[int], dtype: str) -> "Tensor":
        """Filled with NaN, so that an element which the kernel skips is seen."""
        tensor = cls(name, [0], dtype)
        tensor.stored.view(np.uint8)[:] = POISON
        tensor.stored = np.broadcast_to(tensor.stored[0], shape)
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
    def nbytes(self) -> int:
        return int(self.stored.nbytes)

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
