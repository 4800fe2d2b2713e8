"""What a FlyDSL builder uses: placeholders for its launcher's arguments, and a way to stop there."""

import contextlib
import functools
import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import flydsl.compiler as flyc


def pointer(dtype: Any, *, align: int = 16) -> Any:
    """Stand for an `fx.Pointer` argument, such as `pointer(fx.Float32)`. It has no storage."""
    return flyc.from_c_void_p(dtype, 0, assumed_align=align)


def tensor(dtype: Any, rank: int) -> Any:
    """Stand for a row-major `fx.Tensor` whose extents and strides arrive at run time."""
    return _placeholder(dtype, (2,) * rank, dynamic=True)


def static_tensor(dtype: Any, shape: Sequence[int]) -> Any:
    """Stand for a packed `fx.Tensor` whose shape is compiled in."""
    return _placeholder(dtype, tuple(shape), dynamic=False)


@contextlib.contextmanager
def stop_after_launch(count: int = 1) -> Iterator[None]:
    """Leave the `with` block as soon as it has called that many launchers.

    No kernel runs in a build, so a wrapper that goes on to check its results would fail.
    """
    block = _Block(count)
    _open_blocks.append(block)
    try:
        yield
    except _Block as stopped:
        if stopped is not block:
            raise
    else:
        raise ValueError(
            f"stop_after_launch({count}) ended after {count - block.launches_left} launches"
        )
    finally:
        _open_blocks.remove(block)


class _Block(BaseException):
    """A `with stop_after_launch()` block. It is raised to leave it, past any `except Exception`."""

    def __init__(self, count: int) -> None:
        self.launches_left = count


_open_blocks: list[_Block] = []


def note_a_launch() -> None:
    """For krepro's adapter, which calls it as a launcher returns."""
    for block in _open_blocks:
        block.launches_left -= 1
    for block in _open_blocks:
        if block.launches_left == 0:
            raise block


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
