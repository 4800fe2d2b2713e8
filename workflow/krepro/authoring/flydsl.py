"""Helpers for FlyDSL builders: placeholder arguments for a launcher, and a way to stop after it.

A builder calls its `@flyc.jit` launcher as a program would, but krepro only compiles the kernels
and runs nothing. So the builder passes placeholders, which have a type but no memory:

    def build(spec: Spec, arch: str) -> None:
        launch(pointer(fx.Float32), tensor(fx.BFloat16, rank=2), spec.n)
"""

import contextlib
import functools
import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import flydsl.compiler as flyc


def pointer(dtype: Any, *, align: int = 16) -> Any:
    """Return a placeholder for an `fx.Pointer` argument.

    Args:
        dtype: The FlyDSL type of the elements, such as `fx.Float32`.
        align: The alignment in bytes that the compiler may assume of the address.
    """
    return flyc.from_c_void_p(dtype, 0, assumed_align=align)


def tensor(dtype: Any, rank: int) -> Any:
    """Return a placeholder for a row-major `fx.Tensor` whose extents and strides are given at run time.

    The kernel gets two arguments for such a tensor: a pointer, and a struct with the layout. In a
    reference, `Tensor.with_layout` gives both.

    Args:
        dtype: The FlyDSL type of the elements, such as `fx.Float32`.
        rank: The number of dimensions.
    """
    return _make_tensor_placeholder(dtype, (2,) * rank, dynamic=True)


def static_tensor(dtype: Any, shape: Sequence[int]) -> Any:
    """Return a placeholder for a contiguous, row-major `fx.Tensor` whose shape is compiled in.

    The kernel gets only a pointer for such a tensor.

    Args:
        dtype: The FlyDSL type of the elements, such as `fx.Float32`.
        shape: The extent of each dimension.
    """
    return _make_tensor_placeholder(dtype, tuple(shape), dynamic=False)


@contextlib.contextmanager
def stop_after_launch(count: int = 1) -> Iterator[None]:
    """Leave the `with` block as soon as it has made `count` calls to launchers.

    No kernel runs in a build, so a wrapper that checks its results after the launch would fail.
    Call such a wrapper in this block:

        with stop_after_launch():
            run_and_verify(pointer(fx.Float32), spec.n)

    Args:
        count: The number of launcher calls to let through.

    Raises:
        ValueError: The block ended before it had made that many calls.
    """
    block = _StopBlock(count)
    _open_blocks.append(block)
    try:
        yield
    except _StopBlock as stopped:
        if stopped is not block:
            raise
    else:
        raise ValueError(
            f"stop_after_launch({count}) ended after {count - block.launches_left} launches"
        )
    finally:
        _open_blocks.remove(block)


class _StopBlock(BaseException):
    """The state of a `with stop_after_launch()` block, which is also raised to leave the block.

    It derives from BaseException so that an `except Exception` in the wrapper does not catch it.
    """

    def __init__(self, count: int) -> None:
        self.launches_left = count


_open_blocks: list[_StopBlock] = []


def note_a_launch() -> None:
    """Count a launcher call, and leave any `stop_after_launch` block that has reached its count.

    krepro's FlyDSL adapter calls this whenever a launcher returns. A builder does not call it.
    """
    for block in _open_blocks:
        block.launches_left -= 1
    for block in _open_blocks:
        if block.launches_left == 0:
            raise block


def _make_tensor_placeholder(dtype: Any, shape: tuple[int, ...], *, dynamic: bool) -> Any:
    return _placeholder_class()(
        element_bits=dtype.width,
        shape=shape,
        strides=[math.prod(shape[axis + 1 :]) for axis in range(len(shape))],
        dtype=dtype,
        dynamic_layout=dynamic,
    )


@functools.cache
def _placeholder_class() -> Any:
    """Return a class that FlyDSL accepts as a tensor argument, for any element type.

    A NumPy array cannot serve as the placeholder, because NumPy has no bfloat16.
    """
    arguments = importlib.import_module("flydsl.compiler.jit_argument")
    members = {
        "element_type": property(lambda self: self.dtype.ir_type),
        "__c_abi_spec__": lambda self: [],
    }
    placeholder = type("TensorPlaceholder", (arguments.MemRefJitArg,), members)
    arguments.JitArgumentRegistry.register_jit_arg(placeholder, arguments.Tensor)
    return placeholder
