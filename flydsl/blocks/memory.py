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

    def gather(self, index: Any, count: int, step: int) -> fx.Vector:
        """`count` elements that lie `step` apart, and so need no alignment."""
        first = self._start + index
        return fx.Vector.from_elements([first[n * step] for n in range(count)], self.dtype)

    def scatter(self, index: Any, values: fx.Vector, step: int) -> None:
        first, rounded = self._start + index, values.to(self.dtype)
        for n in range(values.numel):
            first[n * step] = rounded[n]


def extent(tensor: fx.Tensor, axis: int) -> fx.Int32:
    shape = tensor.shape
    return fx.Int32(fx.get_scalar(shape if shape.is_leaf else fx.get_(shape, axis)))


def stride(tensor: fx.Tensor, axis: int) -> fx.Int64:
    return fx.Int64(fx.get_scalar(fx.get_(tensor.stride, axis)))


def address_of(tensor: fx.Tensor, *indices: Any) -> fx.Pointer:
    """Index the leading axes, in 64 bits."""
    offsets = [fx.Int64(index) * stride(tensor, axis) for axis, index in enumerate(indices)]
    return tensor.iter + sum(offsets[1:], offsets[0])


def row_of(matrix: fx.Tensor, row: Any, width: Any) -> Span:
    return Span(address_of(matrix, row), width)


def rows_are_aligned(width: Any, *matrices: fx.Tensor) -> fx.Boolean:
    """Rows start on 16 bytes only if the width and every stride are whole vectors."""
    bits = fx.Int64(width)
    for matrix in matrices:
        bits = bits | stride(matrix, 0)
    return bits % elements_per_access(matrices[0].dtype) == 0


def load_aligned(address: fx.Pointer, count: int) -> fx.Vector:
    return _aligned(address, count).load(fx.Vector[address.dtype, count])


def store_aligned(address: fx.Pointer, values: fx.Vector) -> None:
    _aligned(address, values.numel).store(values)


def _aligned(address: fx.Pointer, count: int) -> fx.Pointer:
    """Promise the alignment of a whole vector, which a run-time offset hides from the compiler."""
    alignment = min(WIDEST_ACCESS, count * bytes_of(address.dtype))
    return fx.recast_iter(
        fx.PointerType.get(address.dtype.ir_type, address.memspace, alignment), address
    )


def shared_array(allocator: fx.SharedAllocator, dtype: Any, length: int) -> fx.Pointer:
    storage = allocator.allocate(fx.Array[dtype, length, WIDEST_ACCESS])
    return storage.peek().ptr
