"""Compute how many waves of a kernel fit on one SIMD at a time, with the limits LLVM assumes."""

import math
from typing import NamedTuple

from krepro.common.kernel import Kernel
from krepro.formats.amdgpu import Target

_SIMDS = 4  # in a compute unit or, from gfx10 on, in a pair of compute units
# On these processors, VGPRs and AGPRs share one register file.
_WITH_UNIFIED_REGISTERS = ("gfx90a", "gfx940", "gfx941", "gfx942", "gfx950")
_WITH_MORE_VGPRS = ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201")


class _Limits(NamedTuple):
    """The resources of one processor that limit occupancy."""

    waves: int
    vgprs: int  # for each lane
    vgpr_step: int  # VGPRs are allocated in multiples of this
    lds_bytes: int
    barriers: int


def occupancy(kernel: Kernel, target: Target, threads: int, dynamic_lds: int) -> int | None:
    """Return the number of waves that fit on one SIMD, for workgroups of `threads` threads.

    For a generic target this is the minimum over its members. Return None if a processor's limits,
    the workgroup's size or the wave's size is not known.
    """
    if not threads or not kernel.wave_size:
        return None
    waves_per_workgroup = math.ceil(threads / kernel.wave_size)
    lds_bytes = kernel.lds_bytes + dynamic_lds
    bounds = []
    for arch in target.members:
        limits = _find_limits(arch, kernel.wave_size, target.lds_bytes)
        if limits is None:
            return None
        workgroups = limits.waves * _SIMDS // waves_per_workgroup
        if waves_per_workgroup > 1:
            workgroups = min(workgroups, limits.barriers)
        if lds_bytes:
            workgroups = min(workgroups, limits.lds_bytes // lds_bytes)
        vgprs = math.ceil(max(kernel.vgprs, 1) / limits.vgpr_step) * limits.vgpr_step
        bounds += [
            limits.waves,
            limits.vgprs // vgprs,
            math.ceil(workgroups * waves_per_workgroup / _SIMDS),
        ]
    if target.name.startswith("gfx9"):
        bounds.append(_gfx9_waves_for_sgprs(kernel.sgprs))
    return min(bounds)


def most_threads(target: Target, vgprs: int, wave_size: int, simds: int) -> int | None:
    """Return the largest workgroup whose VGPRs fit on `simds` SIMDs, or None if that is not known."""
    bounds = []
    for arch in target.members:
        if limits := _find_limits(arch, wave_size, target.lds_bytes):
            total, step = limits.vgprs, limits.vgpr_step
        elif arch == "gfx1250":
            total, step = 1024, 16
        else:
            return None
        allocated = math.ceil(vgprs / step) * step
        bounds.append(total // allocated * simds * wave_size)
    return min(bounds)


def _gfx9_waves_for_sgprs(sgprs: int) -> int:
    """Return how many waves with this many SGPRs fit on one SIMD of a gfx9 processor."""
    for max_sgprs, waves in ((80, 10), (88, 9), (100, 8)):
        if sgprs <= max_sgprs:
            return waves
    return 7


def max_vgprs(target: Target) -> int:
    """Return the number of VGPRs that one wave can address."""
    if target.name in _WITH_UNIFIED_REGISTERS or target.name == "gfx9-4-generic":
        return 512
    return 1024 if target.name.startswith("gfx125") else 256


def _find_limits(arch: str, wave_size: int, lds_bytes: int) -> _Limits | None:
    """Return an architecture's limits, or None if they are not known."""
    if arch in _WITH_UNIFIED_REGISTERS:
        return _Limits(waves=8, vgprs=512, vgpr_step=8, lds_bytes=lds_bytes, barriers=16)
    if arch.startswith("gfx9"):
        return _Limits(waves=10, vgprs=256, vgpr_step=4, lds_bytes=lds_bytes, barriers=16)
    if not arch.startswith(("gfx103", "gfx110", "gfx115", "gfx120")):
        return None
    vgprs, step = (1536, 24) if arch in _WITH_MORE_VGPRS else (1024, 16)
    divisor = 2 if wave_size == 64 else 1
    return _Limits(16, vgprs // divisor, step // divisor, 2 * lds_bytes, barriers=32)
