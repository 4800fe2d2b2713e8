"""Attention in float64, from its definition, and the operands that both kinds of kernel take."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from attention.spec import Spec
from krepro.authoring.numerics import ROUNDING, Array, Expect, Tensor

LEAST_INPUT = 2.0**-14  # gfx90a takes a smaller f16 for zero


@dataclass(frozen=True)
class Shape:
    name: str
    batch: int
    queries: int
    keys: int
    heads: int
    kv_heads: int
    logits: float = 1.0  # their typical size
    causal_offset: int = 0
    store_lse: int = 1
    splits: int = 1
    shares_bias: bool = True  # among the batch
    lead: float | None = None  # of the first key's logit over all the others. Each value is then 1


def long_contexts(spec: Spec) -> Iterator[Shape]:
    """Many small weights, which f16 would round away or gfx90a flush, add up to much."""
    one_query = {"batch": 1, "queries": 1, "heads": 1, "kv_heads": 1, "causal_offset": 1 << 20}
    yield Shape("one key far ahead of 2,047 others", keys=2048, lead=10, **one_query)
    if not spec.has_bias:
        yield Shape("a long context", keys=4099, logits=4, splits=3, **one_query)
    if not spec.has_bias and spec.head_dim == 64:
        yield Shape("one key ahead of 65,535", keys=65536, lead=17.5, store_lse=0, **one_query)


def layout(extents: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(extents)}i{len(strides)}q", *extents, *strides)


class Operands:
    """Queries and values are stored head by head and the others token by token, so that no two
    tensors that could be confused share their strides."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        self._spec, self._shape = spec, shape
        random = np.random.default_rng(shape.keys)
        batch, queries, keys, size = shape.batch, shape.queries, shape.keys, spec.head_dim
        self.scale = float(np.float32(shape.logits / np.sqrt(size)))
        q = random.normal(size=(batch, shape.heads, queries, size))
        k = random.normal(size=(batch, keys, shape.kv_heads, size))
        v = random.normal(size=(batch, shape.kv_heads, keys, size))
        if shape.lead is not None:
            q[...], k[...], v[...] = 1, 0, 1
            k[:, 0] = shape.lead / (self.scale * size)
        self.q, self.k, self.v = (
            Tensor(name, np.where(abs(values) < LEAST_INPUT, 0, values), spec.dtype)
            for name, values in (("q", q), ("k", k), ("v", v))
        )
        # The bias hides some keys, and from the last query of head 0, all.
        bias = random.normal(size=(1 if shape.shares_bias else batch, shape.heads, queries, keys))
        bias[random.random(bias.shape) < 0.1] = bias[:, 0, -1] = -np.inf
        if shape.lead is not None:
            bias[...] = 0
        self.bias = Tensor("bias", bias, spec.dtype)
        self.o = Tensor.output("o", (batch, queries, shape.heads, size), spec.dtype)
        self.lse = Tensor.output("lse", (batch, shape.heads, queries), "f32")

    def inputs(self) -> list[Tensor | bytes | None]:
        def by_token(tensor: Tensor) -> tuple[Tensor, bytes]:
            (b, h, s, d), (per_batch, per_head, per_token, _) = tensor.stored.shape, tensor.strides
            return tensor, layout((b, s, h, d), (per_batch, per_token, per_head))

        per_batch, *strides, _ = self.bias.strides
        extents = (self._shape.batch, *self.bias.stored.shape[1:])
        bias = layout(extents, (0 if self._shape.shares_bias else per_batch, *strides))
        pointer = self.bias if self._spec.has_bias else None
        return [*by_token(self.q), *self.k.with_layout(), *by_token(self.v), pointer, bias]

    def outputs(self) -> list[Tensor | bytes]:
        return [*self.o.with_layout(), *self.lse.with_layout()]

    def expectations(self) -> list[Expect]:
        shape, rounding = self._shape, ROUNDING[self._spec.dtype]
        group = shape.heads // shape.kv_heads
        keys = np.repeat(self.k[...].transpose(0, 2, 3, 1), group, axis=1)
        values = np.repeat(self.v[...], group, axis=1)
        weights, log_sum = softmax(self._masked(self.q[...] @ keys * self.scale))
        # Each weight is rounded once, and carries the f32 error of its logit.
        logit_error = 4e-6 * shape.logits
        error = (rounding + 2 * logit_error) * (weights @ np.abs(values)) + 2e-6
        by_token = (0, 2, 1, 3)
        expect = [
            Expect(
                self.o, (weights @ values).transpose(by_token), rounding, error.transpose(by_token)
            )
        ]
        return expect + [Expect(self.lse, log_sum, 1e-6, logit_error)] * shape.store_lse

    def _masked(self, logits: Array) -> Array:
        if self._spec.has_bias:
            logits = logits + self.bias[...]
        if self._spec.causal:
            is_visible = np.tri(
                self._shape.queries, self._shape.keys, self._shape.causal_offset, dtype=bool
            )
            logits = np.where(is_visible, logits, -np.inf)
        return logits


def softmax(logits: Array) -> tuple[Array, Array]:
    """A row with no visible key has the weights 0 and the log-sum -inf."""
    log_sum = np.logaddexp.reduce(logits, axis=-1)
    return np.exp(logits - np.where(np.isfinite(log_sum), log_sum, 0)[..., None]), log_sum
