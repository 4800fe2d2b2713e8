"""What a code object says of a kernel inside it."""

from dataclasses import dataclass
from typing import NamedTuple

from krepro.common import Json


class Argument(NamedTuple):
    """One argument, and its place in the kernel's argument segment."""

    kind: str  # `global_buffer` for a pointer, else mostly `by_value`
    size: int
    offset: int
    name: str | None = None

    def to_json(self) -> Json:
        fields = {"kind": self.kind, "size": self.size, "offset": self.offset}
        return fields | {"name": self.name} if self.name else fields


@dataclass(frozen=True, slots=True)
class Kernel:
    """One entry point: how it is called, and the resources that it takes."""

    symbol: str
    arguments: tuple[Argument, ...]  # without the hidden ones, which the runtime fills in
    block: tuple[int, ...] | None  # the one size that it accepts, if it has one
    most_threads: int  # in a block
    kernarg_segment_size: int
    lds_bytes: int
    scratch_bytes: int
    vgprs: int  # with the AGPRs, where both are one file
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    wave_size: int
