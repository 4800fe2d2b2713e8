"""Global memory through bounds-checked buffer descriptors, and LDS arrays."""

from typing import Any

import flydsl.expr as fx

DTYPES = {"bf16": fx.BFloat16, "f16": fx.Float16, "f32": fx.Float32}
WIDEST_ACCESS = 16  # bytes


def bytes_of(dtype: Any) -> int:
    return dtype.width // 8


def elements_per_access(dtype: Any) -> int:
    return WIDEST_ACCESS // bytes_of(dtype)


class Span:
    """`length` elements from `start`. The hardware reads zero past the end and drops such writes,
    so a ragged tail needs no branch."""

    def __init__(self, start: fx.Pointer, length: Any) -> None:
        self.dtype = start.dtype
        self._start = fx.rocdl.make_buffer_ptr(start, fx.Int64(length) * bytes_of(self.dtype))

    def load(self, index: Any, count: int) -> fx.Vector:
        """`count` adjacent elements as stored, in as few accesses as possible."""
        if count == 1:
            return fx.Vector.from_elements([self._start[index]], self.dtype)
        if count > elements_per_access(self.dtype):
            half = count // 2
            return self.load(index, half).shuffle(self.load(index + half, half), list(range(count)))
        return (self._start + index).load(fx.Vector[self.dtype, count])

    def load_f32(self, index: Any, count: int) -> fx.Vector:
        return self.load(index, count).to(fx.Float32)

    def store(self, index: Any, values: fx.Vector) -> None:
        """Round `values` to the span's type and write them."""
        values = values.to(self.dtype)
        count, step = values.numel, elements_per_access(self.dtype)
        if count == 1:
            self._start[index] = values[0]
            return
        for first in range(0, count, step):
            part = (
                values if count <= step else values.shuffle(values, [*range(first, first + step)])
            )
            (self._start + (index + first)).store(part)


def extent(tensor: fx.Tensor, axis: int) -> fx.Int32:
    return fx.Int32(fx.get_scalar(fx.get_(tensor.shape, axis)))


def row_stride(matrix: fx.Tensor) -> fx.Int64:
    return fx.Int64(fx.get_scalar(fx.get_(matrix.stride, 0)))


def row_of(matrix: fx.Tensor, row: Any, width: Any) -> Span:
    return Span(matrix.iter + fx.Int64(row) * row_stride(matrix), width)


def shared_array(allocator: fx.SharedAllocator, dtype: Any, length: int) -> fx.Pointer:
    storage = allocator.allocate(fx.Array[dtype, length, WIDEST_ACCESS])
    return storage.peek().ptr
