"""Placeholders with which a builder calls its `@flyc.jit` launcher. They have no storage."""

from collections.abc import Sequence
from typing import Any

import flydsl.compiler as flyc

from krepro.worker.adapters.flydsl import TensorPlaceholder


def pointer(dtype: Any, *, align: int = 16) -> Any:
    """Stand for an `fx.Pointer` argument, such as `pointer(fx.Float32)`."""
    return flyc.from_c_void_p(dtype, 0, assumed_align=align)


def tensor(dtype: Any, rank: int) -> Any:
    """Stand for a row-major `fx.Tensor` whose extents and strides arrive at run time."""
    return TensorPlaceholder.create(dtype, (2,) * rank, dynamic=True)


def static_tensor(dtype: Any, shape: Sequence[int]) -> Any:
    """Stand for a packed `fx.Tensor` whose shape is compiled in."""
    return TensorPlaceholder.create(dtype, tuple(shape), dynamic=False)
