"""What the kernel should give, for `krepro numerics`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from krepro.authoring.numerics import ROUNDING, Case, Expect, Launch, Tensor


def cases(spec: Any, arch: str) -> Iterator[Case]:
    rows, epsilon = 2, 0.125
    for columns in (5, 2 * spec.THREADS + 3):
        x = Tensor("x", np.random.default_rng(columns).normal(size=(rows, columns)), spec.dtype)
        y = Tensor.output("y", (rows, columns), spec.dtype)
        gelu = 0.5 * x[...] * (1 + np.vectorize(math.erf)(x[...] / math.sqrt(2)))
        wanted = gelu / np.sqrt((gelu**2).mean(axis=1, keepdims=True) + epsilon)
        launch = Launch((rows, 1, 1), [x, y, columns, epsilon], host={"rows": rows})
        expect = Expect(y, wanted, rtol=1.01 * ROUNDING[spec.dtype], atol=1e-6)
        yield Case(f"{columns} columns", [launch], [expect])
