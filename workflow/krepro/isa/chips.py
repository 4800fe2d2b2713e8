"""The processors whose code krepro can read, and the ways in which they differ."""

import enum
import re
from dataclasses import dataclass, replace


class ResourceFormat(enum.IntEnum):
    """The generations that differ in a buffer resource's layout, or in how they check its bounds."""

    GFX8 = 0
    GFX9 = 1
    GFX10 = 2
    GFX11 = 3
    GFX1250 = 4


class Agprs(enum.Enum):
    """Where a wave's AGPRs come from."""

    NONE = enum.auto()
    OWN_FILE = enum.auto()  # it has as many AGPRs as VGPRs
    AFTER_VGPRS = enum.auto()  # the kernel descriptor splits one file in two


class MatrixLayout(enum.Enum):
    """A way of spreading a matrix over a wave's registers; see the engine's `layouts.py`."""

    MFMA = enum.auto()
    GFX11_WMMA = enum.auto()
    GFX12_WMMA = enum.auto()
    GFX1250_WMMA = enum.auto()


class Caches(enum.Enum):
    """A hierarchy of caches, named after its first target; see `engines/machine/memory_model.py`."""

    GFX8 = enum.auto()
    GFX90A = enum.auto()
    GFX942 = enum.auto()
    GFX10 = enum.auto()
    GFX11 = enum.auto()
    GFX12 = enum.auto()
    GFX1250 = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Chip:
    """The traits of processors that share an instruction set.

    The instructions that a processor lacks need no trait, because LLVM does not decode them for it.
    """

    major: int  # the 9 of gfx942
    resource_format: ResourceFormat
    caches: Caches = Caches.GFX8
    vgpr_granule: int = 4  # the unit in which a wave of 64 asks for VGPRs; twice that for one of 32
    agprs: Agprs = Agprs.NONE
    packs_ids: bool = False  # a work-item's three ids share v0
    has_ieee_mode: bool = True  # the kernel descriptor has the bits IEEE_MODE and DX10_CLAMP
    has_ecc: bool = False  # so a load of 16 bits clears the other half of its register
    matrix_layout: MatrixLayout = MatrixLayout.MFMA
    flushes_in_products: bool = False  # f16 and bf16 matrix and dot products flush subnormals
    flushes_in_atomic_add: bool = False  # an f32 atomic add outside LDS flushes subnormals
    has_fnuz_floats: bool = False  # fp8 and bf8 are the types with no infinity and no -0
    lds_load_address_bits: int = 16  # how much of M0 is the address of a load into LDS
    is_cdna5: bool = False  # gfx1250's additions to gfx12, such as 1,024 VGPRs and scaled offsets
    setreg_sets_banks: bool = False  # a fault of gfx1250 that LLVM relies on; see `banks.py`

    def small_float(self, name: str) -> str:
        """Return the number type that the instructions mean by `fp8`, `bf8` or `fp4`."""
        return f"{name}_fnuz" if self.has_fnuz_floats else name


_GFX8 = Chip(major=8, resource_format=ResourceFormat.GFX8)
_GFX9 = Chip(major=9, resource_format=ResourceFormat.GFX9)
_CDNA = replace(_GFX9, vgpr_granule=8, agprs=Agprs.AFTER_VGPRS, packs_ids=True, has_ecc=True)
_GFX10 = Chip(major=10, resource_format=ResourceFormat.GFX10, caches=Caches.GFX10)
_GFX11 = Chip(
    major=11,
    resource_format=ResourceFormat.GFX11,
    caches=Caches.GFX11,
    packs_ids=True,
    matrix_layout=MatrixLayout.GFX11_WMMA,
)
_GFX1170 = replace(_GFX11, has_ieee_mode=False, matrix_layout=MatrixLayout.GFX12_WMMA)
_GFX12 = replace(_GFX1170, major=12, caches=Caches.GFX12)
_CDNA5 = replace(
    _GFX12,
    resource_format=ResourceFormat.GFX1250,
    caches=Caches.GFX1250,
    vgpr_granule=8,
    has_ecc=True,
    matrix_layout=MatrixLayout.GFX1250_WMMA,
    is_cdna5=True,
)

# Each key is a pattern of targets. Missing are gfx6 and gfx7, which LLVM cannot disassemble, and
# gfx13, for which AMD has published no manual.
_CHIPS = {
    r"gfx8\d\d": _GFX8,
    r"gfx90[0249c]|gfx9-generic": _GFX9,
    r"gfx906": replace(_GFX9, has_ecc=True),
    r"gfx908": replace(_GFX9, agprs=Agprs.OWN_FILE, has_ecc=True, flushes_in_atomic_add=True),
    r"gfx90a": replace(
        _CDNA, caches=Caches.GFX90A, flushes_in_products=True, flushes_in_atomic_add=True
    ),
    r"gfx94[012]|gfx9-4-generic": replace(_CDNA, caches=Caches.GFX942, has_fnuz_floats=True),
    r"gfx950": replace(_CDNA, caches=Caches.GFX942, lds_load_address_bits=18),
    r"gfx10[13]\d|gfx10-[13]-generic": _GFX10,
    r"gfx11[05]\d|gfx11-generic": _GFX11,
    r"gfx117\d|gfx11-7-generic": _GFX1170,
    r"gfx120\d|gfx12-generic": _GFX12,
    r"gfx1250": replace(_CDNA5, setreg_sets_banks=True),
    r"gfx1251|gfx12-5-generic": _CDNA5,
}


def chip_of(target: str) -> Chip | None:
    """Return a target's traits, or None if krepro cannot read its code."""
    for pattern, chip in _CHIPS.items():
        if re.fullmatch(pattern, target):
            return chip
    return None
