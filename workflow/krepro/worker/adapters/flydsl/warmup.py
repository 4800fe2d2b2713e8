"""A small kernel that the server compiles before it forks.

FlyDSL, MLIR and LLVM set much up on first use. Doing that once saves it in every object's process,
and since the kernel never varies, every object still starts from the same state.
"""

import flydsl.compiler as flyc
import flydsl.expr as fx

from krepro.authoring.flydsl import tensor

_THREADS = 64


def _kernel(data: fx.Tensor, scale: fx.Float32) -> None:
    thread = fx.Int32(fx.thread_idx.x)
    shared = fx.SharedAllocator().allocate(fx.Array[fx.Float32, _THREADS, 16]).peek().ptr
    row = fx.rocdl.make_buffer_ptr(fx.get_iter(data) + fx.Int32(fx.block_idx.x), 4096)
    total, eight = fx.Float32(0.0), fx.Vector.make_type(8, fx.BFloat16)
    for column in range(thread * 8, fx.Int32(2048), fx.Int32(_THREADS * 8)):
        values = fx.Vector(fx.ptr_load(row + fx.Int32(column), eight)).to(fx.Float32)
        total = total + fx.math.fma(values, values, values).reduce(fx.ReductionOp.ADD)
    total = total + total.shuffle_xor(1, _THREADS)
    if thread % 2 == 0:
        fx.ptr_store(total, shared + thread)
    fx.barrier()
    result = fx.Vector.filled(8, 1.0, fx.Float32) * fx.math.rsqrt(shared[0] / scale)
    fx.ptr_store(result.to(fx.BFloat16), row + thread * 8)


_device_kernel = flyc.kernel(_kernel)


def _launch(data: fx.Tensor, scale: fx.Float32) -> None:
    _device_kernel(data, scale).launch(grid=(1, 1, 1), block=(_THREADS, 1, 1))


def build() -> None:
    flyc.jit(_launch)(tensor(fx.BFloat16, rank=2), 1.0)
