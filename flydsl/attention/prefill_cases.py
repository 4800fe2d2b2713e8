"""What `krepro numerics` runs on the prefill kernels."""

import math
from collections.abc import Iterator

from attention.prefill import QUERIES
from attention.reference import Operands, Shape, long_contexts
from attention.spec import Spec
from krepro.authoring.numerics import Case, Launch

SHAPES = (
    Shape("ragged, with more keys than queries", 1, 67, 83, heads=1, kv_heads=1, causal_offset=16),
    Shape(
        "grouped heads, and rows that see no key", 2, 21, 13, heads=4, kv_heads=2, causal_offset=-8
    ),
    Shape(
        "large logits, and no LSE",
        1,
        5,
        70,
        heads=2,
        kv_heads=1,
        logits=300,
        causal_offset=65,
        store_lse=0,
    ),
    Shape("several of everything", 3, 66, 135, 6, 2, logits=3, causal_offset=69, shares_bias=False),
    Shape("a whole block that sees no key", 1, 67, 9, heads=1, kv_heads=1, causal_offset=-64),
)


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    for shape in (*SHAPES, *long_contexts(spec)):
        operands = Operands(spec, shape)
        scalars = [operands.scale, shape.causal_offset, shape.store_lse]
        grid = (math.ceil(shape.queries / QUERIES), shape.heads, shape.batch)
        launch = Launch(grid, [*operands.inputs(), *operands.outputs(), *scalars])
        yield Case(shape.name, [launch], operands.expectations())
