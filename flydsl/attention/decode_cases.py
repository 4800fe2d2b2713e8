"""What `krepro numerics` runs on the decode kernels and their merge."""

import math
from collections.abc import Iterator

from blocks.matrix import TILE

from attention.reference import Operands, Shape, long_contexts
from attention.spec import Spec
from krepro.authoring.numerics import Case, Launch, Tensor

SHAPES = (
    Shape("ragged, with an empty split", 2, 1, 70, heads=4, kv_heads=2, causal_offset=69, splits=4),
    Shape(
        "two tiles of rows, some with no key",
        1,
        6,
        5,
        heads=3,
        kv_heads=1,
        causal_offset=-1,
        splits=1,
    ),
    Shape(
        "large logits, and no LSE",
        1,
        2,
        131,
        1,
        1,
        logits=300,
        causal_offset=129,
        store_lse=0,
        splits=2,
    ),
    Shape(
        "several of everything",
        3,
        7,
        330,
        6,
        2,
        logits=3,
        causal_offset=323,
        splits=3,
        shares_bias=False,
    ),
    Shape("many splits", 2, 1, 700, heads=2, kv_heads=1, logits=3, causal_offset=699, splits=11),
)


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    for shape in (*SHAPES, *long_contexts(spec)):
        operands = Operands(spec, shape)
        rows = shape.batch * shape.queries * shape.heads
        scratch = [
            Tensor.output("partial_o", (rows, shape.splits, spec.head_dim), "f32"),
            Tensor.output("partial_lse", (rows, shape.splits), "f32"),
        ]
        workspace = [part for tensor in scratch for part in tensor.with_layout()]
        tiles = math.ceil(shape.queries * shape.heads // shape.kv_heads / TILE)
        launches = [
            Launch(
                (shape.splits, tiles * shape.kv_heads, shape.batch),
                [*operands.inputs(), *workspace, operands.scale, shape.causal_offset],
            ),
            Launch(
                (shape.queries, shape.heads, shape.batch),
                [*workspace, *operands.outputs(), shape.store_lse],
                kernel=1,
            ),
        ]
        yield Case(shape.name, launches, operands.expectations(), scratch)
