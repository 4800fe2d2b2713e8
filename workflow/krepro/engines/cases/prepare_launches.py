"""Validate a case's launches, and convert them to the form that an engine runs."""

import math
import operator
import struct
from collections.abc import Sequence

import numpy as np

from krepro.authoring.numerics import Launch, Tensor, Triple
from krepro.common.kernel import Kernel
from krepro.common.requests import NumericsCheck
from krepro.engines.cases.recorded_launches import complete_from_record
from krepro.engines.interface import PreparedLaunch
from krepro.worker.errors import BuildError

_MAX_THREADS = 1024  # in a block, on any target
_MAX_THREADS_ON_AN_AXIS = 2**32 - 1
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}  # by size in bytes


def prepare_launches(launches: Sequence[Launch], check: NumericsCheck) -> list[PreparedLaunch]:
    """Return a case's launches, ready for an engine.

    Raises BuildError if a launch contradicts the object's record, or if a runtime would refuse it.
    """
    for launch in launches:
        if not -len(check.kernels) <= launch.kernel < len(check.kernels):
            listed = [f"{index} ({kernel.symbol})" for index, kernel in enumerate(check.kernels)]
            raise BuildError(
                f"the case launches kernel {launch.kernel}, "
                f"but the object's kernels are {', '.join(listed)}"
            )
    completed = complete_from_record(launches, check.kernels, check.launches)
    return [
        _prepare(launch, check.kernels[launch.kernel], check.max_lds_bytes) for launch in completed
    ]


def _prepare(launch: Launch, kernel: Kernel, max_lds: int) -> PreparedLaunch:
    """Check a completed launch against the limits of its kernel and target, and convert it."""
    block = launch.block
    assert block is not None
    # A version 1 lock does not record the kernel's own limit.
    max_threads = min(kernel.most_threads or _MAX_THREADS, _MAX_THREADS)
    if min(block) < 1 or math.prod(block) > max_threads:
        raise BuildError(
            f"a block of {block} cannot be launched; "
            f"give `Launch(block=...)` with 1 to {max_threads} threads"
        )
    dynamic_lds = int(launch.dynamic_lds or 0)
    if not 0 <= dynamic_lds <= max_lds - kernel.lds_bytes:
        raise BuildError(
            f"{kernel.symbol} would need {kernel.lds_bytes + dynamic_lds} bytes of LDS, "
            f"but its target has {max_lds}"
        )
    x, y, z = map(int, launch.grid)
    grid = (x, y, z)
    if min(grid) < 1:
        raise BuildError(f"a grid of {grid} cannot be launched; HIP needs a block on every axis")
    if max(map(operator.mul, grid, block)) > _MAX_THREADS_ON_AN_AXIS:
        raise BuildError(
            f"a grid of {grid} with blocks of {block} cannot be launched; "
            f"HIP allows at most {_MAX_THREADS_ON_AN_AXIS} threads on an axis"
        )
    sample = None if launch.workgroups is None else _validate_sample(launch.workgroups, grid)
    return PreparedLaunch(kernel, grid, block, dynamic_lds, sample, _pack_arguments(launch, kernel))


def _validate_sample(workgroups: Sequence[Triple], grid: Triple) -> list[Triple]:
    """Return the sampled workgroups without duplicates, after checking that they lie in the grid."""
    sample = list(dict.fromkeys((int(x), int(y), int(z)) for x, y, z in workgroups))
    for workgroup in sample:
        if not all(0 <= index < size for index, size in zip(workgroup, grid, strict=True)):
            raise BuildError(f"the workgroup {workgroup} lies outside the grid {grid}")
    return sample


def _pack_arguments(launch: Launch, kernel: Kernel) -> list[Tensor | bytes]:
    """Check a launch's arguments against the kernel's, and pack all but the tensors into bytes."""
    if len(launch.arguments) != len(kernel.arguments):
        listed = [
            f"{argument.name or argument.kind} ({argument.size} bytes)"
            for argument in kernel.arguments
        ]
        raise BuildError(
            f"the case passes {len(launch.arguments)} arguments, but {kernel.symbol} takes "
            f"{len(kernel.arguments)}: {', '.join(listed)}"
        )
    packed: list[Tensor | bytes] = []
    for index, (value, argument) in enumerate(zip(launch.arguments, kernel.arguments, strict=True)):
        if value is None or isinstance(value, Tensor):
            packed.append(bytes(8) if value is None else value)
            fits = argument.size == 8  # Some kernels take an address as a number.
        else:
            content = _pack_value(value, argument.size)
            packed.append(content)
            fits = len(content) == argument.size and argument.kind != "global_buffer"
        if not fits:
            raise BuildError(
                f"argument {index} of {kernel.symbol} is {argument.kind} of {argument.size} bytes, "
                f"but the case passes a {type(value).__name__}"
            )
    return packed


def _pack_value(value: int | float | bytes, size: int) -> bytes:
    """Return a by-value argument as little-endian bytes, of the given size if its type allows."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, float | np.floating):
        return struct.pack(_FLOAT_FORMATS.get(size, "<f"), value)
    return int(value).to_bytes(size, "little", signed=bool(value < 0))
