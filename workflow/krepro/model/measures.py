"""The few numbers by which people compare objects."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from krepro.common.kernel import Kernel
from krepro.common.launch import Launch, fixed_block, fixed_lds
from krepro.formats.amdgpu import TARGETS
from krepro.formats.occupancy import occupancy
from krepro.model.lock import BuiltObject


class Measures(NamedTuple):
    """For an object of several kernels: the worst of any, and all their spills."""

    vgprs: int
    sgprs: int
    lds_bytes: int  # with the dynamic LDS, where that is a fixed number
    spills: int
    bytes: int
    agprs: int | None  # a version 1 lock lacks them
    scratch_bytes: int
    occupancy: int | None  # waves for each SIMD


def measures_of(built: BuiltObject, target: str) -> Measures:
    each = [measures_of_a_kernel(kernel, built, target) for kernel in built.kernels]
    return Measures(
        vgprs=max(one.vgprs for one in each),
        sgprs=max(one.sgprs for one in each),
        lds_bytes=max(one.lds_bytes for one in each),
        spills=sum(one.spills for one in each),
        bytes=built.size,
        agprs=max((one.agprs for one in each if one.agprs is not None), default=None),
        scratch_bytes=max(one.scratch_bytes for one in each),
        occupancy=min((one.occupancy for one in each if one.occupancy is not None), default=None),
    )


def measures_of_a_kernel(kernel: Kernel, built: BuiltObject, target: str) -> Measures:
    launches = built.launches_of(kernel)
    dynamic_lds = max(map(fixed_lds, launches), default=0)
    threads = max(_threads(kernel, launches))
    return Measures(
        vgprs=kernel.vgprs,
        sgprs=kernel.sgprs,
        lds_bytes=kernel.lds_bytes + dynamic_lds,
        spills=kernel.vgpr_spills + kernel.sgpr_spills,
        bytes=built.size,
        agprs=kernel.agprs if kernel.most_threads else None,
        scratch_bytes=kernel.scratch_bytes,
        occupancy=occupancy(kernel, TARGETS[target], threads, dynamic_lds),
    )


def _threads(kernel: Kernel, launches: Sequence[Launch]) -> Iterator[int]:
    """Where the block is not known, the largest stands in for it."""
    blocks = [fixed_block(launch) for launch in launches] or [None]
    for block in blocks:
        yield math.prod(block or kernel.block or (kernel.most_threads,))
