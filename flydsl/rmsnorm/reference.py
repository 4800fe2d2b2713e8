"""RMSNorm forward in float64, launched as the provider launches it."""

from collections.abc import Iterator

import numpy as np
from kernel import Spec

from krepro.authoring.numerics import ROUNDING, Case, Expect, Launch, Tensor

ROWS = 3
# Below a wave, odd, whole vectors, and more than one tile of either loop.
RUN_TIME_WIDTHS = (1, 7, 257, 1000, 2051, 4104)


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    for width in (spec.N,) if spec.N else RUN_TIME_WIDTHS:
        yield case(spec, width, epsilon=1e-5)
    yield case(spec, spec.N or 333, epsilon=0.25)


def case(spec: Spec, width: int, epsilon: float) -> Case:
    random = np.random.default_rng(width)
    # In the smallest row epsilon dominates. The largest would overflow a sum in f16.
    magnitudes = np.array([[1.0], [1e-3], [200.0]])
    x = Tensor("x", random.normal(size=(ROWS, width)) * magnitudes, spec.dtype)
    gamma = Tensor("gamma", random.normal(1, 0.5, width), "f32" if spec.scale_f32 else spec.dtype)
    y = Tensor.output("y", (ROWS, width), spec.dtype)
    # For inference the provider passes gamma again. As an input, any write to it is a finding.
    rstd = Tensor.output("inv_rms", (ROWS,), "f32") if spec.store_rstd else gamma

    inverse = 1 / np.sqrt(np.mean(x[...] ** 2, axis=1) + epsilon)
    expected = x[...] * inverse[:, None] * gamma[...]
    expect = [Expect(y, expected, rtol=ROUNDING[spec.dtype] + 2e-6, atol=2.0**-24)]
    if spec.store_rstd:
        expect.append(Expect(rstd, inverse, rtol=2e-6))
    arguments = [part for tensor in (x, gamma, rstd, y) for part in tensor.with_layout()]
    return Case(
        f"width {width}, epsilon {epsilon}", [Launch((ROWS, 1, 1), [*arguments, epsilon])], expect
    )
