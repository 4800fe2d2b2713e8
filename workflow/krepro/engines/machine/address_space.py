"""The global memory that a launch can reach."""

import numpy as np

from krepro.authoring.number_types import Array
from krepro.engines.buffers import describe_invalid_access
from krepro.engines.interface import CannotRunError
from krepro.engines.machine.native.library import REGION_BITS, REGION_START, TOP_RANGE, Region


class AddressSpace:
    """A growing list of regions of memory.

    A region's address follows from its number, and lies far from any other region. So an
    out-of-bounds access never lands in another buffer, and a message can name the buffer it missed.
    """

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self._names: list[str] = []
        self._arrays: list[Array] = []  # The regions point into these, so they must stay alive.

    @property
    def next_address(self) -> int:
        """The address that the next region will get."""
        return ((TOP_RANGE - len(self.regions)) << REGION_BITS) + REGION_START

    def add(self, name: str, content: Array, read_only_size: int, *, blank_width: int = 0) -> int:
        """Add a region that uses the bytes of `content` in place, and return its address.

        `blank_width` is the size of one element if the region is an output that starts as garbage.
        """
        if len(self.regions) == TOP_RANGE:
            raise CannotRunError("the case has too many buffers and launches")
        address = self.next_address
        self.regions.append(Region(content.ctypes.data, content.size, read_only_size, blank_width))
        self._names.append(name)
        self._arrays.append(content)
        return address

    def add_constant(self, name: str, content: bytes) -> int:
        """Add a read-only region, and return its address."""
        return self.add(name, np.frombuffer(content, np.uint8), len(content))

    def describe(self, address: int) -> str:
        """Return where a faulting access went, as a phrase such as `past the end of x`."""
        number, offset = _split(address)
        if not 0 <= number < len(self.regions):
            return f"at the null or wild address 0x{address % (1 << 63):x}"
        return describe_invalid_access(self._names[number], self.regions[number].size, offset)

    def describe_byte(self, address: int) -> str:
        """Return a valid address as a phrase such as `byte 4 of x`."""
        number, offset = _split(address)
        return f"byte {offset} of {self._names[number]}"


def _split(address: int) -> tuple[int, int]:
    """Return the number of the region that an address points to, and the offset from its start."""
    return TOP_RANGE - (address >> REGION_BITS), address % (1 << REGION_BITS) - REGION_START
