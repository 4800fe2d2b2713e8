"""Placeholders with which a builder calls its `@flyc.jit` launcher. They have no storage."""

import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any

import flydsl.compiler as flyc


def pointer(dtype: Any, *, align: int = 16) -> Any:
    """Stand for an `fx.Pointer` argument, such as `pointer(fx.Float32)`."""
    return flyc.from_c_void_p(dtype, 0, assumed_align=align)


def tensor(dtype: Any, rank: int) -> Any:
    """Stand for a row-major `fx.Tensor` whose extents and strides arrive at run time."""
    return _placeholder(dtype, (2,) * rank, dynamic=True)


def static_tensor(dtype: Any, shape: Sequence[int]) -> Any:
    """Stand for a packed `fx.Tensor` whose shape is compiled in."""
    return _placeholder(dtype, tuple(shape), dynamic=False)


def _placeholder(dtype: Any, shape: tuple[int, ...], *, dynamic: bool) -> Any:
    return _placeholder_class()(
        element_bits=dtype.width,
        shape=shape,
        strides=[math.prod(shape[axis + 1 :]) for axis in range(len(shape))],
        dtype=dtype,
        dynamic_layout=dynamic,
    )


@functools.cache
def _placeholder_class() -> Any:
    """A tensor argument of any element type. NumPy could not stand in for bfloat16."""
    arguments = importlib.import_module("flydsl.compiler.jit_argument")
    members = {
        "element_type": property(lambda self: self.dtype.ir_type),
        "__c_abi_spec__": lambda self: [],
    }
    placeholder = type("TensorPlaceholder", (arguments.MemRefJitArg,), members)
    arguments.JitArgumentRegistry.register_jit_arg(placeholder, arguments.Tensor)
    return placeholder
