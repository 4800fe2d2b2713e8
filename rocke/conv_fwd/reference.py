"""The convolution in float64, straight from its definition."""

import itertools
from collections.abc import Iterator

import numpy as np
from problem import Gfx950ConvFwdSpec

from krepro.authoring.numerics import ROUNDING, Array, Case, Expect, Launch, Tensor

# A grid with more multiply-adds than this is sampled.
FULL_CHECK_BUDGET = 500_000_000
PATTERN_LENGTH = 100_003  # prime, so that no row or channel repeats another


def cases(spec: Gfx950ConvFwdSpec, arch: str) -> Iterator[Case]:
    random = np.random.default_rng(spec.depth)
    image, filters = (
        Tensor.repeating(name, random.normal(size=PATTERN_LENGTH), shape, spec.dtype)
        for name, shape in (
            ("A", (spec.N, spec.Hi, spec.Wi, spec.C)),
            ("B", (spec.K, spec.Y, spec.X, spec.C)),
        )
    )
    output = Tensor.output("D", (spec.pixels, spec.K), spec.dtype)
    workgroups = sample(spec, random)
    expect = []
    for column, row, _ in workgroups:
        pixels = slice(row * spec.tile_m, min((row + 1) * spec.tile_m, spec.pixels))
        channels = slice(column * spec.tile_n, (column + 1) * spec.tile_n)
        values = convolve(spec, image, filters[channels], np.arange(pixels.start, pixels.stop))
        # One rounding of the result, and f32's error on a sum of `depth` products of size one.
        tolerance = {"rtol": ROUNDING[spec.dtype], "atol": 1e-5 * spec.depth**0.5}
        expect.append(Expect(output, values, where=(pixels, channels), **tolerance))
    tensors = [image, filters, output]
    launch = Launch(
        spec.grid, [*tensors, *(tensor.nbytes for tensor in tensors)], workgroups=workgroups
    )
    yield Case("its own shape", [launch], expect)


def sample(spec: Gfx950ConvFwdSpec, random: np.random.Generator) -> list[tuple[int, int, int]]:
    """Every workgroup; or the first and last, which meet the padding and ragged edges, and twelve more."""
    columns, rows, _ = spec.grid
    if columns * rows * spec.tile_m * spec.tile_n * max(spec.depth, 256) <= FULL_CHECK_BUDGET:
        return list(itertools.product(range(columns), range(rows), [0]))
    inner = [(int(random.integers(columns)), int(random.integers(rows)), 0) for _ in range(12)]
    return sorted({(0, 0, 0), (columns - 1, rows - 1, 0), *inner})


def convolve(spec: Gfx950ConvFwdSpec, image: Tensor, filters: Array, pixels: Array) -> Array:
    n, ho, wo = np.unravel_index(pixels, (spec.N, spec.Ho, spec.Wo))
    total = np.zeros((len(pixels), len(filters)))
    for y, x in itertools.product(range(spec.Y), range(spec.X)):
        hi = ho * spec.sH - spec.pH + y * spec.dH
        wi = wo * spec.sW - spec.pW + x * spec.dW
        inside = (hi >= 0) & (hi < spec.Hi) & (wi >= 0) & (wi < spec.Wi)
        total[inside] += image[n[inside], hi[inside], wi[inside]] @ filters[:, y, x].T
    return total
