"""Each row launches in another way."""

from dataclasses import dataclass

import flydsl.compiler as flyc
import flydsl.expr as fx
from sizes import grid_of

from krepro.authoring.flydsl import pointer, static_tensor, stop_after_launch, tensor


@dataclass
class Spec:
    way: str


@flyc.kernel
def mixed(
    x: fx.Tensor,
    fixed: fx.Tensor,
    tile: fx.Constexpr,
    n: fx.Int32,
    flags: fx.Uint32,
    gain: fx.Float32,
):
    fx.get_iter(x)[n + tile] = gain


@flyc.kernel
def fill(out: fx.Pointer, value: fx.Constexpr):
    out[fx.Int32(fx.thread_idx.x)] = fx.Int32(value)


@flyc.kernel
def add_one(out: fx.Pointer):
    out[0] = out[0] + 1


@flyc.kernel
def sizes(out: fx.Pointer):
    out[0] = fx.Int32(fx.grid_dim.y) * 1000 + fx.Int32(fx.block_dim.x)


@flyc.jit
def arithmetic(x: fx.Tensor, fixed: fx.Tensor, n: fx.Int32, batches: fx.Int32):
    rows = fx.Int32(fx.get_scalar(fx.get_shape(x)[0]))
    stride = fx.Int32(fx.get_scalar(fx.get_stride(fx.get_layout(x))[0]))
    mixed(x, fixed, 4, n, fx.Uint32(n * 2), fx.Float32(0.5)).launch(
        grid=grid_of(rows, stride, n, batches), block=(64, 2, 1), smem=n * 4
    )


@flyc.jit
def condition(out: fx.Pointer, n: fx.Int32):
    if n > 3:
        fill(out, 1).launch(grid=(n, 1, 1), block=(64, 1, 1), smem=1024)
    else:
        add_one(out).launch(grid=(1, 1, 1), block=(1, 1, 1))


@flyc.jit
def loop(out: fx.Pointer, n: fx.Int32):
    for step in range(n):
        add_one(out).launch(grid=(step + 1, 1, 1), block=(64, 1, 1))


@flyc.jit
def filling(out: fx.Pointer, value: fx.Constexpr):
    fill(out, value).launch(grid=(1, 1, 1), block=(64, 1, 1))


@flyc.jit
def adding(out: fx.Pointer):
    add_one(out).launch(grid=(1, 1, 1), block=(1, 1, 1))


@flyc.jit
def grid_dim(out: fx.Pointer, threads: fx.Int32):
    sizes(out).launch(grid=(1, 3, 1), block=(threads, 1, 1))


def build(spec: Spec, arch):
    out = pointer(fx.Int32)
    if spec.way == "arithmetic":
        arithmetic(tensor(fx.Float32, 2), static_tensor(fx.Float32, [4]), 1, 1)
    elif spec.way == "two":
        filling(out, 1)
        filling(out, 2)
        adding(out)
    elif spec.way == "then_fails":
        with stop_after_launch():
            adding(out).wait()
    else:
        globals()[spec.way](out, 1)
