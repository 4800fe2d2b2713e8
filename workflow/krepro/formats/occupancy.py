"""How many waves of a kernel fit on one SIMD at a time. The limits are those that LLVM assumes."""

import math
from typing import NamedTuple

from krepro.common.kernel import Kernel
from krepro.formats.amdgpu import Target

_SIMDS = 4  # of a compute unit, or from gfx10 on of a pair of them
_WITH_ONE_FILE = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950")  # for VGPRs and AGPRs
_WITH_MORE_VGPRS = ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201")
_WAVES_BY_SGPRS = {80: 10, 88: 9, 100: 8}


class _Limits(NamedTuple):
    waves: int
    vgprs: int  # for each lane
    vgpr_step: int
    lds_bytes: int
    barriers: int


def occupancy(kernel: Kernel, target: Target, threads: int, dynamic_lds: int) -> int | None:
    """For a generic target it is the least of any member's. None for a processor that is not known."""
    every = [_limits(arch, kernel.wave_size, target.lds_bytes) for arch in target.members]
    if not (threads and kernel.wave_size and all(every)):
        return None
    waves_each = math.ceil(threads / kernel.wave_size)
    lds_bytes = kernel.lds_bytes + dynamic_lds
    fitting = []
    for limits in filter(None, every):
        workgroups = limits.waves * _SIMDS // waves_each
        if waves_each > 1:
            workgroups = min(workgroups, limits.barriers)
        if lds_bytes:
            workgroups = min(workgroups, limits.lds_bytes // lds_bytes)
        vgprs = math.ceil(max(kernel.vgprs, 1) / limits.vgpr_step) * limits.vgpr_step
        fitting += [
            limits.waves,
            limits.vgprs // vgprs,
            math.ceil(workgroups * waves_each / _SIMDS),
        ]
    if target.name.startswith("gfx9"):
        fitting.append(next((n for most, n in _WAVES_BY_SGPRS.items() if kernel.sgprs <= most), 7))
    return min(fitting)


def most_vgprs(target: Target) -> int:
    """That one wave can address."""
    if target.name in _WITH_ONE_FILE or target.name == "gfx9-4-generic":
        return 512
    return 1024 if target.name.startswith("gfx125") else 256


def _limits(arch: str, wave_size: int, lds_bytes: int) -> _Limits | None:
    if arch in _WITH_ONE_FILE:
        return _Limits(waves=8, vgprs=512, vgpr_step=8, lds_bytes=lds_bytes, barriers=16)
    if arch.startswith("gfx9"):
        return _Limits(waves=10, vgprs=256, vgpr_step=4, lds_bytes=lds_bytes, barriers=16)
    if not arch.startswith(("gfx103", "gfx110", "gfx115", "gfx120")):
        return None
    vgprs, step = (1536, 24) if arch in _WITH_MORE_VGPRS else (1024, 16)
    halves = 2 if wave_size == 64 else 1
    return _Limits(16, vgprs // halves, step // halves, 2 * lds_bytes, barriers=32)
