"""The few numbers by which people compare objects."""

from typing import NamedTuple

from krepro.model.lock import BuiltObject


class Measures(NamedTuple):
    """For an object of several kernels: the most registers and LDS of any, and all their spills."""

    vgprs: int
    sgprs: int
    lds_bytes: int
    spills: int
    bytes: int


def measures_of(built: BuiltObject) -> Measures:
    kernels = built.kernels
    return Measures(
        vgprs=max(kernel.vgprs for kernel in kernels),
        sgprs=max(kernel.sgprs for kernel in kernels),
        lds_bytes=max(kernel.lds_bytes for kernel in kernels),
        spills=sum(kernel.vgpr_spills + kernel.sgpr_spills for kernel in kernels),
        bytes=built.size,
    )
