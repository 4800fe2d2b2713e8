"""What host code must do: check that an object serves a shape, and compute the launch."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from problem import ELEMENT_BYTES, LARGEST_GRID_AXIS, LARGEST_INT
from spec import Spec

Extents = tuple[int, int, int, int]


@dataclass(frozen=True)
class Shape:
    """A convolution. C and K count the input and output channels of all groups together."""

    N: int
    Hi: int
    Wi: int
    C: int
    K: int
    Y: int
    X: int
    sH: int = 1
    sW: int = 1
    pH: int = 0
    pW: int = 0
    dH: int = 1
    dW: int = 1
    groups: int = 1

    @property
    def Ho(self) -> int:
        return (self.Hi + 2 * self.pH - self.dH * (self.Y - 1) - 1) // self.sH + 1

    @property
    def Wo(self) -> int:
        return (self.Wi + 2 * self.pW - self.dW * (self.X - 1) - 1) // self.sW + 1

    @property
    def cpg(self) -> int:
        """The input channels of one group."""
        return self.C // self.groups

    @property
    def kpg(self) -> int:
        """The output channels of one group."""
        return self.K // self.groups

    @property
    def pixels(self) -> int:
        return self.N * self.Ho * self.Wo

    @property
    def depth(self) -> int:
        """The elements of one filter."""
        return self.Y * self.X * self.cpg

    @property
    def tensors(self) -> dict[str, Extents]:
        """The extents of the image, the filters and the output, by their arguments' names."""
        return {
            "A": (self.N, self.Hi, self.Wi, self.C),
            "B": (self.K, self.Y, self.X, self.cpg),
            "D": (self.N, self.Ho, self.Wo, self.K),
        }


def refusal(spec: Spec, shape: Shape) -> str | None:
    """Return why an object cannot compute a shape with packed tensors, or None if it can."""
    for name, value in asdict(shape).items():
        least = 0 if name in ("pH", "pW") else 1
        if not least <= value <= LARGEST_INT:
            return f"{name} must be a 32-bit integer of at least {least}"
    if shape.C % shape.groups or shape.K % shape.groups:
        return "the groups must divide C and K"
    if shape.cpg % spec.vector_size_a or shape.cpg % spec.vector_size_b:
        return "vector_size_a and vector_size_b must divide a group's input channels"
    if shape.kpg % spec.vector_size_c:
        return "vector_size_c must divide a group's output channels"
    if min(shape.Ho, shape.Wo) < 1:
        return "the dilated filter is larger than the padded image"
    if max(shape.Hi + 2 * shape.pH, shape.Wi + 2 * shape.pW) > LARGEST_INT:
        return "the padded image does not fit 32-bit coordinates"
    for name, extents in shape.tensors.items():
        if math.prod(extents) * ELEMENT_BYTES > LARGEST_INT:
            return f"{name} has 2 GiB or more"
    if max(grid(spec, shape)) > LARGEST_GRID_AXIS:
        return f"the grid has more than {LARGEST_GRID_AXIS} workgroups on an axis"
    return None


def grid(spec: Spec, shape: Shape) -> tuple[int, int, int]:
    return math.ceil(shape.kpg / spec.tile_n), math.ceil(shape.pixels / spec.tile_m), shape.groups


def reciprocal(divisor: int) -> tuple[int, int]:
    """Return the multiplier, as an i32, and the shift with which the kernel divides by a number.

    For every n below 2³¹, `n // divisor == ((n * multiplier >> 32) + n) >> shift`, if the
    multiplier is read as unsigned.
    """
    shift = (divisor - 1).bit_length()
    multiplier = (1 << (32 + shift)) // divisor + 1 - (1 << 32)
    return multiplier - (1 << 32) if multiplier > LARGEST_INT else multiplier, shift


def shape_arguments(spec: Spec, shape: Shape, strides: Sequence[int]) -> list[int]:
    """Return the 39 arguments that follow the pointers and the sizes.

    `strides` has nine values, in elements: for A, B and D in turn, those of the first three axes.
    """
    channel_tiles, pixel_tiles, _ = grid(spec, shape)
    divisors = (shape.Ho, shape.Wo, shape.X, shape.cpg)
    return [
        *(shape.N, shape.Hi, shape.Wi, shape.C, shape.K, shape.Y, shape.X),
        *(shape.sH, shape.sW, shape.pH, shape.pW, shape.dH, shape.dW),
        *(shape.groups, shape.Ho, shape.Wo, shape.cpg, shape.kpg, shape.depth, shape.pixels),
        *strides,
        *(value for divisor in divisors for value in reciprocal(divisor)),
        *(pixel_tiles, channel_tiles),
    ]
