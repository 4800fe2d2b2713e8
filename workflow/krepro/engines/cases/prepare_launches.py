"""Turn a case's launches into what an engine is given."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from krepro.authoring.numerics import Launch, Tensor
from krepro.common.kernel import Kernel
from krepro.common.orders import NumericsCheck
from krepro.engines.cases.recorded_launches import as_recorded
from krepro.engines.interface import KernelFaultError, Start
from krepro.worker.errors import BuildError

_MOST_THREADS = 1024


def starts_of(launches: Sequence[Launch], check: NumericsCheck) -> list[Start]:
    for launch in launches:
        if not -len(check.kernels) <= launch.kernel < len(check.kernels):
            symbols = ", ".join(kernel.symbol for kernel in check.kernels)
            raise BuildError(
                f"the case launches kernel {launch.kernel}, but from 0 on there are only {symbols}"
            )
    completed = as_recorded(launches, check.kernels, check.launches)
    return [_start(launch, check.kernels[launch.kernel], check.most_lds) for launch in completed]


def _start(launch: Launch, kernel: Kernel, most_lds: int) -> Start:
    """It is refused if a runtime would refuse it."""
    block, dynamic_lds = launch.block, int(launch.dynamic_lds or 0)
    assert block is not None
    if min(block) < 1 or math.prod(block) > min(
        kernel.most_threads or _MOST_THREADS, _MOST_THREADS
    ):
        raise BuildError(f"a block of {block} cannot be launched; set Launch.block")
    if not 0 <= dynamic_lds <= most_lds - kernel.lds_bytes:
        raise BuildError(
            f"{kernel.symbol} would need {kernel.lds_bytes + dynamic_lds} bytes of LDS, but its target "
            f"has {most_lds}"
        )
    x, y, z = map(int, launch.grid)
    if min(x, y, z) < 0:
        raise BuildError(f"a grid of {x, y, z} cannot be launched")
    sample = None
    if launch.workgroups is not None:
        sample = list(dict.fromkeys((int(a), int(b), int(c)) for a, b, c in launch.workgroups))
    for workgroup in sample or ():
        if not all(0 <= at < size for at, size in zip(workgroup, (x, y, z), strict=True)):
            raise BuildError(f"the workgroup {workgroup} lies outside the grid {x, y, z}")
    return Start(kernel, (x, y, z), block, dynamic_lds, sample, _arguments(launch, kernel))


def _arguments(launch: Launch, kernel: Kernel) -> list[Tensor | bytes]:
    if len(launch.arguments) != len(kernel.arguments):
        counts = f"{len(kernel.arguments)} arguments, but the case passes {len(launch.arguments)}"
        listed = ", ".join(f"{each.name or each.kind}:{each.size}" for each in kernel.arguments)
        raise KernelFaultError(
            f"{kernel.symbol} takes {counts}; with their sizes, they are {listed}"
        )
    arguments: list[Tensor | bytes] = []
    for position, (value, (kind, size, *_)) in enumerate(
        zip(launch.arguments, kernel.arguments, strict=True)
    ):
        if value is None or isinstance(value, Tensor):
            arguments.append(bytes(8) if value is None else value)
            fits = size == 8  # some kernels take an address as a number
        else:
            arguments.append(packed := _packed(value, size))
            fits = len(packed) == size and kind != "global_buffer"
        if not fits:
            raise KernelFaultError(
                f"argument {position} of {kernel.symbol} is {kind} of {size} bytes, "
                f"but the case passes a {type(value).__name__}"
            )
    return arguments


def _packed(value: int | float | bytes, size: int) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, float | np.floating):
        return struct.pack({2: "<e", 8: "<d"}.get(size, "<f"), value)
    return int(value).to_bytes(size, "little", signed=bool(value < 0))
