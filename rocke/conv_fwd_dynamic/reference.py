"""The grouped convolution in float64, and the shapes on which every object runs in full."""

import itertools
from collections.abc import Iterator

import numpy as np
from host import Extents, Shape, grid, refusal, shape_arguments
from spec import Spec

from krepro.authoring.numerics import ROUNDING, Array, Case, Expect, Launch, Tensor

NO_GAPS = (0, 0, 0, 0)


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    # Odd multiples of these show an access that is wider than the spec says.
    c, k = max(spec.vector_size_a, spec.vector_size_b), spec.vector_size_c
    # Heights and widths differ, and so do their strides, padding and dilation, so that a swap shows.
    shapes = {
        "padding, and a ragged last tile on every axis": Shape(
            N=3, Hi=7, Wi=9, C=9 * c, K=spec.tile_n + 3 * k, Y=3, X=5, pH=1, pW=2
        ),
        "strides and dilation": Shape(
            N=2, Hi=17, Wi=23, C=3 * c, K=5 * k, Y=2, X=3, sH=2, sW=3, pH=3, pW=1, dH=3, dW=2
        ),
        "strides that skip pixels": Shape(N=2, Hi=9, Wi=12, C=3 * c, K=k, Y=2, X=3, sH=3, sW=4),
        "groups": Shape(N=2, Hi=6, Wi=5, C=9 * c, K=15 * k, Y=3, X=2, pH=1, groups=3),
        "the narrowest groups": Shape(N=1, Hi=5, Wi=6, C=4 * c, K=4 * k, Y=3, X=3, groups=4),
        "pointwise, in whole tiles": Shape(
            N=2, Hi=spec.tile_m // 8, Wi=8, C=2 * spec.tile_k, K=spec.tile_n, Y=1, X=1
        ),
        "one pixel": Shape(N=1, Hi=1, Wi=1, C=c, K=k, Y=1, X=1),
        "padding wider than the filter": Shape(N=1, Hi=2, Wi=3, C=c, K=k, Y=2, X=1, pH=3, pW=2),
    }
    for name, shape in shapes.items():
        yield case(name, spec, shape)
    yield case("tensors that are not packed", spec, shapes["groups"], gaps=(1, 1, 2, 8))


def case(name: str, spec: Spec, shape: Shape, gaps: Extents = NO_GAPS) -> Case:
    """Return the case of one shape. Each tensor has `gaps` unused elements after each axis."""
    if reason := refusal(spec, shape):
        raise ValueError(f"the object does not serve the case {name!r}: {reason}")
    random = np.random.default_rng(shape.depth)
    allocated = {key: np.add(extents, gaps) for key, extents in shape.tensors.items()}
    used = {key: tuple(map(slice, extents)) for key, extents in shape.tensors.items()}

    def random_input(key: str, is_read: Array = True) -> Tensor:
        # NaN shows a stray read even if the kernel multiplies the value by zero.
        values = np.full(allocated[key], np.nan)
        values[used[key]] = np.where(is_read, random.normal(size=shape.tensors[key]), np.nan)
        return Tensor(key, values, spec.dtype)

    image, filters = random_input("A", pixels_read(shape)[..., np.newaxis]), random_input("B")
    output = Tensor.output("D", tuple(allocated["D"]), spec.dtype)
    tensors = [image, filters, output]
    sizes = [tensor.nbytes for tensor in tensors]
    strides = [stride for tensor in tensors for stride in tensor.strides[:3]]
    launch = Launch(grid(spec, shape), [*tensors, *sizes, *shape_arguments(spec, shape, strides)])
    values = convolve(shape, image[used["A"]], filters[used["B"]])
    # One rounding of the result, and f32's error on a sum of `depth` products of size one.
    tolerance = {"rtol": ROUNDING[spec.dtype], "atol": 1e-5 * shape.depth**0.5}
    return Case(
        name, [launch], [Expect(output, values, where=used["D"], **tolerance)], bitwise=True
    )


def pixels_read(shape: Shape) -> Array:
    """Return, for each row and column of the image, whether some output depends on it."""
    rows = np.add.outer(np.arange(shape.Ho) * shape.sH, np.arange(shape.Y) * shape.dH) - shape.pH
    columns = np.add.outer(np.arange(shape.Wo) * shape.sW, np.arange(shape.X) * shape.dW) - shape.pW
    return np.outer(np.isin(np.arange(shape.Hi), rows), np.isin(np.arange(shape.Wi), columns))


def convolve(shape: Shape, image: Array, filters: Array) -> Array:
    """Return the output, as the sum over the filter's taps of a shifted image times a matrix."""
    padded = np.pad(image, [(0, 0), (shape.pH, shape.pH), (shape.pW, shape.pW), (0, 0)])
    padded = padded.reshape(*padded.shape[:3], shape.groups, shape.cpg)
    filters = filters.reshape(shape.groups, shape.kpg, shape.Y, shape.X, shape.cpg)
    total = np.zeros((shape.N, shape.Ho, shape.Wo, shape.groups, shape.kpg))
    for y, x in itertools.product(range(shape.Y), range(shape.X)):
        shifted = padded[:, y * shape.dH :: shape.sH, x * shape.dW :: shape.sW]
        total += np.einsum(
            "nhwgc,gkc->nhwgk", shifted[:, : shape.Ho, : shape.Wo], filters[:, :, y, x]
        )
    return total.reshape(shape.tensors["D"])
