from dataclasses import dataclass

import flydsl.compiler as flyc
import flydsl.expr as fx
from factors import factor

from krepro.authoring.flydsl import pointer


@dataclass(frozen=True)
class Spec:
    dtype: str
    n: int


def build(spec: Spec, arch):
    @flyc.kernel
    def scale(data: fx.Pointer):
        index = fx.Int32(fx.thread_idx.x)
        value = data[index]
        data[index] = value * value.dtype(factor(spec))

    @flyc.jit
    def launch(data: fx.Pointer):
        scale(data).launch(grid=(1, 1, 1), block=(spec.n, 1, 1))

    launch(pointer({"f16": fx.Float16, "f32": fx.Float32}[spec.dtype]))
