"""What differs between the processors that this engine runs."""

import enum
import re
from dataclasses import dataclass


class Generation(enum.Enum):
    """Processors with one instruction set, by the pattern of their targets' names."""

    GFX90A = r"gfx90a"
    GFX942 = r"gfx94[012]|gfx9-4-generic"
    GFX950 = r"gfx950"
    GFX11 = r"gfx11[05]\d|gfx11-generic"
    GFX12 = r"gfx120\d|gfx12-generic"


@dataclass(frozen=True)
class Chip:
    """All that an instruction's meaning depends on."""

    generation: Generation
    wave_size: int

    @property
    def is_rdna(self) -> bool:
        return self.generation in (Generation.GFX11, Generation.GFX12)

    def small_float(self, name: str) -> str:
        """The type that its instructions mean by `fp8`, `bf8` or `fp4`."""
        return f"{name}_fnuz" if self.generation is Generation.GFX942 else name


def generation_of(target: str) -> Generation | None:
    return next((each for each in Generation if re.fullmatch(each.value, target)), None)
