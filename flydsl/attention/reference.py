"""Attention in float64, from its definition, and the operands that both kinds of kernel take."""

import struct
from dataclasses import dataclass

import numpy as np

from attention.spec import Spec
from krepro.authoring.numerics import ROUNDING, Array, Expect, Tensor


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
        self.q = Tensor("q", random.normal(size=(batch, shape.heads, queries, size)), spec.dtype)
        self.k = Tensor("k", random.normal(size=(batch, keys, shape.kv_heads, size)), spec.dtype)
        self.v = Tensor("v", random.normal(size=(batch, shape.kv_heads, keys, size)), spec.dtype)
        # One bias serves every batch. It hides some keys, and from the last query of head 0, all.
        bias = random.normal(size=(shape.heads, queries, keys))
        bias[random.random(bias.shape) < 0.1] = bias[0, -1] = -np.inf
        self.bias = Tensor("bias", bias, spec.dtype)
        self.o = Tensor.output("o", (batch, queries, shape.heads, size), spec.dtype)
        self.lse = Tensor.output("lse", (batch, shape.heads, queries), "f32")

    def inputs(self) -> list[Tensor | bytes | None]:
        def by_token(tensor: Tensor) -> tuple[Tensor, bytes]:
            (b, h, s, d), (per_batch, per_head, per_token, _) = tensor.stored.shape, tensor.strides
            return tensor, layout((b, s, h, d), (per_batch, per_token, per_head))

        bias = layout((self._shape.batch, *self.bias.stored.shape), (0, *self.bias.strides[:-1]))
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
