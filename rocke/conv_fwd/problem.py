"""The 27 fields of `hipkernel:Gfx950ConvFwd`, what follows from them, and what is refused."""

import math
from dataclasses import asdict, dataclass
from typing import Literal

ELEMENT_BYTES = 2
VECTOR = 8  # elements in the widest access
ROW_PADDING = 8  # elements after each LDS row, so that a column does not sit in one bank
MFMA_TILE = (32, 32, 16)
LDS_BYTES = 160 << 10
LARGEST_INT = (1 << 31) - 1
LARGEST_GRID_AXIS = 65535


@dataclass(frozen=True)
class Gfx950ConvFwdSpec:
    N: int
    Hi: int
    Wi: int
    C: int
    K: int
    Y: int
    X: int
    sH: int = 1
    sW: int = 1
    pH: int = 0
    pW: int = 0
    dH: int = 1
    dW: int = 1
    dtype: Literal["fp16", "bf16"] = "fp16"
    layout: str = "NHWC"
    groups: int = 1
    tile_m: int = 64
    tile_n: int = 64
    tile_k: int = 64
    warp_m: int = 2
    warp_n: int = 2
    warp_tile_m: int = 32
    warp_tile_n: int = 32
    warp_tile_k: int = 16
    wave_size: int = 64
    pipeline: Literal["mem"] = "mem"
    epilogue: Literal["cshuffle", "default"] = "cshuffle"

    @property
    def Ho(self) -> int:
        return (self.Hi + 2 * self.pH - self.dH * (self.Y - 1) - 1) // self.sH + 1

    @property
    def Wo(self) -> int:
        return (self.Wi + 2 * self.pW - self.dW * (self.X - 1) - 1) // self.sW + 1

    @property
    def pixels(self) -> int:
        """The GEMM's rows. Its columns are the K output channels."""
        return self.N * self.Ho * self.Wo

    @property
    def depth(self) -> int:
        """The GEMM's inner length: one filter."""
        return self.Y * self.X * self.C

    @property
    def threads(self) -> int:
        return self.warp_m * self.warp_n * self.wave_size

    @property
    def grid(self) -> tuple[int, int, int]:
        return math.ceil(self.K / self.tile_n), math.ceil(self.pixels / self.tile_m), 1

    @property
    def lds_elements(self) -> int:
        """The two input tiles. The output tile takes their place at the end."""
        inputs = (self.tile_m + self.tile_n) * (self.tile_k + ROW_PADDING)
        return max(inputs, self.tile_m * (self.tile_n + ROW_PADDING))


def supports_gfx950_conv_fwd(spec: Gfx950ConvFwdSpec, arch: str) -> tuple[bool, str]:
    reason = _unserved(spec, arch) or _too_large(spec) or _bad_tiling(spec)
    return not reason, reason or ""


def _unserved(spec: Gfx950ConvFwdSpec, arch: str) -> str | None:
    if arch != "gfx950":
        return "the 32x32x16 MFMA exists only on gfx950"
    for name, value in asdict(spec).items():
        least = 0 if name in ("pH", "pW") else 1
        if not isinstance(value, str) and not (
            type(value) is int and least <= value <= LARGEST_INT
        ):
            return f"{name} must be a 32-bit integer of at least {least}, not {value!r}"
    if spec.groups != 1:
        return f"grouped convolutions are not served (groups is {spec.groups})"
    if "D" in spec.layout.upper():
        return f"3D convolutions are not served (layout is {spec.layout})"
    if spec.layout != "NHWC":
        return f"channels-first and other layouts are not served; use NHWC, not {spec.layout}"
    if min(spec.Ho, spec.Wo) < 1:
        return "the dilated filter is larger than the padded image"
    if spec.epilogue == "default" and spec.K % 2 == 0:
        return "the default epilogue is only for an odd K"
    return None


def _too_large(spec: Gfx950ConvFwdSpec) -> str | None:
    tensors = {
        "input": spec.N * spec.Hi * spec.Wi * spec.C,
        "filter": spec.K * spec.depth,
        "output": spec.pixels * spec.K,
    }
    for name, elements in tensors.items():
        if elements * ELEMENT_BYTES > LARGEST_INT:
            return (
                f"oversized: the {name} has {elements * ELEMENT_BYTES:,} bytes; the limit is 2 GiB"
            )
    if max(spec.Hi + 2 * spec.pH, spec.Wi + 2 * spec.pW) > LARGEST_INT:
        return "oversized: the padded image does not fit 32-bit coordinates"
    if max(spec.grid) > LARGEST_GRID_AXIS:
        return f"oversized: the grid is {spec.grid}; the limit is {LARGEST_GRID_AXIS} on an axis"
    if spec.lds_elements * ELEMENT_BYTES > LDS_BYTES:
        return "oversized: the tiles do not fit in LDS"
    return None


def _bad_tiling(spec: Gfx950ConvFwdSpec) -> str | None:
    if (spec.warp_tile_m, spec.warp_tile_n, spec.warp_tile_k) != MFMA_TILE or spec.wave_size != 64:
        return "the warp tile must be 32x32x16, on waves of 64"
    if spec.tile_m % (spec.warp_m * 32) or spec.tile_n % (spec.warp_n * 32) or spec.tile_k % 16:
        return "each tile must be a multiple of the warp grid times the warp tile"
    tiles = [(spec.tile_m, spec.tile_k), (spec.tile_n, spec.tile_k), (spec.tile_m, spec.tile_n)]
    moved = spec.threads * VECTOR
    if spec.threads > 1024 or any(moved % width or rows * width % moved for rows, width in tiles):
        return "the threads, at most 1024, must cover each tile evenly with 16 bytes each"
    return None
