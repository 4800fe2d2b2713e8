"""y = factor * x, with one thread for each of n elements."""

from dataclasses import dataclass

import flydsl.compiler as flyc
import flydsl.expr as fx

from krepro.authoring.flydsl import pointer

DTYPES = {"f16": fx.Float16, "bf16": fx.BFloat16, "f32": fx.Float32}
THREADS = 256


@dataclass(frozen=True)
class Spec:
    """Each row of op.yaml fills one of these, and becomes one code object for each target."""

    dtype: str
    n: int


def supports(spec: Spec, arch: str) -> tuple[bool, str]:
    return (
        spec.dtype in DTYPES and spec.n > 0,
        f"dtype must be one of {list(DTYPES)}, and n positive",
    )


def build(spec: Spec, arch: str) -> None:
    dtype, n = DTYPES[spec.dtype], spec.n

    @flyc.kernel
    def scale(x: fx.Pointer, y: fx.Pointer, factor: fx.Float32) -> None:
        index = fx.Int32(fx.block_idx.x) * THREADS + fx.Int32(fx.thread_idx.x)
        if index < n:
            y[index] = (x[index].to(fx.Float32) * factor).to(dtype)

    @flyc.jit
    def launch(x: fx.Pointer, y: fx.Pointer, factor: fx.Float32) -> None:
        scale(x, y, factor).launch(grid=(-(-n // THREADS), 1, 1), block=(THREADS, 1, 1))

    # Nothing runs: krepro captures what this call would compile.
    launch(pointer(dtype), pointer(dtype), 1.0)
