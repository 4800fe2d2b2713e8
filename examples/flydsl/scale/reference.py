"""What the kernel should give, for `krepro numerics`."""

from collections.abc import Iterator

import numpy as np
from kernel import THREADS, Spec

from krepro.authoring.numerics import ROUNDING, Case, Expect, Launch, Tensor


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    x = Tensor("x", np.random.default_rng(0).normal(size=spec.n), spec.dtype)
    y = Tensor.output("y", [spec.n], spec.dtype)
    launch = Launch(grid=(-(-spec.n // THREADS), 1, 1), arguments=[x, y, 3.0])
    # ROUNDING allows for rounding once. A sum of several terms needs more, and an `atol` too.
    yield Case("normal values", [launch], [Expect(y, 3 * x[...], rtol=ROUNDING[spec.dtype])])
