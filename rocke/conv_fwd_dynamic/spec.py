"""What an object has compiled in: a type, a tile and the widths of its accesses, but no shape."""

from dataclasses import dataclass
from typing import Literal

from problem import ROW_PADDING

Width = Literal[1, 2, 4, 8]


@dataclass(frozen=True)
class Spec:
    """One object. The fields have the names that the provider's matcher reads."""

    dtype: Literal["fp16", "bf16"]
    tile_m: Literal[64, 128]  # pixels
    tile_n: Literal[64, 128]  # output channels
    tile_k: Literal[32, 64]  # elements of a filter
    # The elements in one access to the image, to the filters and to the output.
    vector_size_a: Width
    vector_size_b: Width
    vector_size_c: Width
    warp_m: Literal[2] = 2
    warp_n: Literal[2] = 2
    warp_tile_m: Literal[32] = 32
    warp_tile_n: Literal[32] = 32
    warp_tile_k: Literal[16] = 16
    wave_size: Literal[64] = 64

    @property
    def threads(self) -> int:
        return self.warp_m * self.warp_n * self.wave_size

    @property
    def lds_elements(self) -> int:
        """The room for the two input tiles, or for the output tile that replaces them."""
        inputs = (self.tile_m + self.tile_n) * (self.tile_k + ROW_PADDING)
        return max(inputs, self.tile_m * (self.tile_n + ROW_PADDING))
