"""Computes the figures by which people compare objects: registers, LDS, spills, size and occupancy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from krepro.common.kernel import Kernel
from krepro.common.launch import Launch, fixed_block, fixed_lds
from krepro.formats.amdgpu import TARGETS
from krepro.formats.occupancy import occupancy
from krepro.model import old_formats
from krepro.model.lock import BuiltObject


class Measures(NamedTuple):
    """The resource use of one kernel or one object."""

    vgprs: int
    sgprs: int
    lds_bytes: int  # including the dynamic LDS, if that is a fixed number
    spills: int
    bytes: int
    agprs: int | None  # None if the lock does not record them
    scratch_bytes: int
    occupancy: int | None  # waves per SIMD


def measure_object(built: BuiltObject, target: str) -> Measures:
    """Return an object's measures: the sum of its kernels' spills, and their worst other figures."""
    kernels = [measure_kernel(kernel, built, target) for kernel in built.kernels]
    known_agprs = [kernel.agprs for kernel in kernels if kernel.agprs is not None]
    known_occupancies = [kernel.occupancy for kernel in kernels if kernel.occupancy is not None]
    return Measures(
        vgprs=max(kernel.vgprs for kernel in kernels),
        sgprs=max(kernel.sgprs for kernel in kernels),
        lds_bytes=max(kernel.lds_bytes for kernel in kernels),
        spills=sum(kernel.spills for kernel in kernels),
        bytes=built.size,
        agprs=max(known_agprs, default=None),
        scratch_bytes=max(kernel.scratch_bytes for kernel in kernels),
        occupancy=min(known_occupancies, default=None),
    )


def measure_kernel(kernel: Kernel, built: BuiltObject, target: str) -> Measures:
    """Return the measures of one of an object's kernels. `bytes` is the whole object's size."""
    launches = built.launches_of(kernel)
    dynamic_lds = max(map(fixed_lds, launches), default=0)
    threads = _largest_block_size(kernel, launches)
    return Measures(
        vgprs=kernel.vgprs,
        sgprs=kernel.sgprs,
        lds_bytes=kernel.lds_bytes + dynamic_lds,
        spills=kernel.vgpr_spills + kernel.sgpr_spills,
        bytes=built.size,
        agprs=old_formats.recorded_agprs(kernel),
        scratch_bytes=kernel.scratch_bytes,
        occupancy=occupancy(kernel, TARGETS[target], threads, dynamic_lds),
    )


def _largest_block_size(kernel: Kernel, launches: Sequence[Launch]) -> int:
    """Return the most threads that any launch has in a block.

    A launch whose block is not known counts as the largest block that the kernel accepts.
    """
    fallback = math.prod(kernel.block) if kernel.block else kernel.most_threads
    sizes = []
    for launch in launches:
        block = fixed_block(launch)
        sizes.append(math.prod(block) if block else fallback)
    return max(sizes, default=fallback)
