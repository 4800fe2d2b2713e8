"""c = a @ b for one tile. Triton chooses the matrix instructions, and how to transpose b for them."""

import triton
import triton.language as tl


@triton.jit
def tile(start, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return start + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def product(a, b, a_scales, b_scales, c, FORMAT: tl.constexpr):
    DEPTH: tl.constexpr = 64 if FORMAT == "e2m1" else 128
    left, right = tl.load(tile(a, 64, DEPTH)), tl.load(tile(b, DEPTH, 64))
    if FORMAT == "plain":
        result = tl.dot(left, right, input_precision="ieee")
    else:
        scales = tl.load(tile(a_scales, 64, 4)), tl.load(tile(b_scales, 64, 4))
        result = tl.dot_scaled(left, scales[0], FORMAT, right, scales[1], FORMAT)
    tl.store(tile(c, 64, 64), result.to(tl.float32))
