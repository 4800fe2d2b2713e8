"""A kernel, as the metadata of its code object describes it."""

from dataclasses import dataclass
from typing import NamedTuple

from krepro.common import Json


class Argument(NamedTuple):
    """One argument of a kernel, and its place in the argument segment."""

    kind: str  # `global_buffer` for a pointer, and usually `by_value` for anything else
    size: int
    offset: int
    name: str | None = None

    def to_json(self) -> Json:
        """Return the argument as JSON, with its name only if it has one."""
        fields = {"kind": self.kind, "size": self.size, "offset": self.offset}
        return fields | {"name": self.name} if self.name else fields


@dataclass(frozen=True, slots=True)
class Kernel:
    """An entry point of a code object, with its arguments and the resources that it uses."""

    symbol: str
    arguments: tuple[Argument, ...]  # without the hidden ones, which the runtime fills in
    block: tuple[int, ...] | None  # the required block size, if the kernel has one
    most_threads: int  # the maximum number of threads in a block
    kernarg_segment_size: int
    lds_bytes: int
    scratch_bytes: int
    vgprs: int  # includes the AGPRs on a processor where both share one register file
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    wave_size: int
    has_dynamic_stack: bool = False  # if so, it needs an unknown amount beyond `scratch_bytes`
