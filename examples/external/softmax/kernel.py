"""The softmax of each row, for rows of up to WIDTH columns."""

import triton
import triton.language as tl


@triton.jit
def softmax(
    x: tl.tensor, y: tl.tensor, columns: tl.tensor, row_stride: tl.tensor, WIDTH: tl.constexpr
) -> None:
    column = tl.arange(0, WIDTH)
    place = tl.program_id(0) * row_stride + column
    values = tl.load(x + place, mask=column < columns, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, axis=0))
    tl.store(y + place, weights / tl.sum(weights, axis=0), mask=column < columns)
