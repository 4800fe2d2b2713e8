"""RMSNorm backward in float64, with both kernels launched as the provider launches them."""

import math
from collections.abc import Iterator

import numpy as np
from kernel import REDUCE_COLUMNS, Spec

from krepro.authoring.numerics import ROUNDING, Case, Expect, Launch, Tensor


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    if spec.N:
        yield case(spec, spec.N, rows=11, workgroups=3)
        yield case(spec, spec.N, rows=2, workgroups=19)
        return
    # At the bound with and without alignment, and so narrow that most threads have no column.
    yield case(spec, spec.n_max, rows=7, workgroups=2)
    yield case(spec, spec.n_max - 3, rows=5, workgroups=2)
    yield case(spec, 71, rows=40, workgroups=19)
    yield case(spec, spec.n_max - 8, rows=1, workgroups=3)


def case(spec: Spec, width: int, rows: int, workgroups: int) -> Case:
    random = np.random.default_rng(width)
    scale_type = "f32" if spec.scale_f32 else spec.dtype
    x = Tensor(
        "x", random.normal(size=(rows, width)) * random.uniform(0.1, 30, (rows, 1)), spec.dtype
    )
    # Correlated with x, or the mean that dx subtracts would be too small to matter.
    dy = Tensor("dy", random.normal(size=(rows, width)) + np.sign(x[...]), spec.dtype)
    gamma = Tensor("gamma", random.normal(1, 0.5, width), scale_type)
    rstd = Tensor("inv_rms", 1 / np.sqrt(np.mean(x[...] ** 2, axis=1) + 1e-5), "f32")
    dx = Tensor.output("dx", (rows, width), spec.dtype)
    dgamma = Tensor.output("dgamma", (width,), scale_type)
    workspace = Tensor.output("workspace", (workgroups, width), "f32")

    inverse = rstd[...][:, None]
    normalised, weighted = x[...] * inverse, dy[...] * gamma[...]
    mean = np.mean(weighted * normalised, axis=1, keepdims=True)
    # Where terms cancel, the error follows their size and not the result's.
    dx_error = 2e-6 * (np.abs(weighted) + np.abs(normalised * mean)) * inverse + 2.0**-24
    dgamma_error = 1e-6 * np.abs(dy[...] * normalised).sum(axis=0) + 2.0**-24
    expect = [
        Expect(dx, (weighted - normalised * mean) * inverse, ROUNDING[spec.dtype], dx_error),
        Expect(dgamma, (dy[...] * normalised).sum(axis=0), ROUNDING[scale_type], dgamma_error),
    ]
    operands = [
        part for each in (x, gamma, dy, dy, rstd, dx, workspace) for part in each.with_layout()
    ]
    launches = [
        Launch((workgroups, 1, 1), [*operands, rows]),
        Launch(
            (math.ceil(width / REDUCE_COLUMNS), 1, 1),
            [*workspace.with_layout(), *dgamma.with_layout()],
            kernel=1,
        ),
    ]
    return Case(f"{rows} rows of {width}", launches, expect, scratch=[workspace], bitwise=True)
