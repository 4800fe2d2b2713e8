"""What the kernel should give, for `krepro numerics`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from krepro.authoring.numerics import ROUNDING, Case, Expect, Launch, Tensor


def cases(spec: Any, arch: str) -> Iterator[Case]:
    rows, columns = 3, spec.WIDTH - 5
    x = Tensor("x", np.random.default_rng(0).normal(size=(rows, columns)), spec.dtype)
    y = Tensor.output("y", (rows, columns), spec.dtype)
    weights = np.exp(x[...])
    wanted = weights / weights.sum(axis=1, keepdims=True)
    # Triton adds two pointers to scratch memory, which this kernel does not use.
    launch = Launch((rows, 1, 1), [x, y, columns, columns, None, None], host={"rows": rows})
    yield Case("ragged rows", [launch], [Expect(y, wanted, 1.01 * ROUNDING[spec.dtype], 2.0**-25)])
