"""What is compiled into an attention kernel. Everything else arrives at run time."""

from dataclasses import dataclass
from typing import Literal

WAVES = 4
_ARCHES = (
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx110",
    "gfx115",
    "gfx120",
    "gfx11-generic",
    "gfx12-generic",
)


@dataclass(frozen=True)
class Spec:
    dtype: Literal["bf16", "f16"]
    head_dim: Literal[64, 128, 256]
    causal: Literal[0, 1]
    has_bias: Literal[0, 1]

    @property
    def keys_per_step(self) -> int:
        return 64 if self.head_dim == 64 else 32


def supports(spec: Spec, arch: str) -> tuple[bool, str]:
    return arch.startswith(
        _ARCHES
    ), "it needs the 16x16x16 matrix instructions of CDNA 2 to 4 or RDNA 3 or 4"
