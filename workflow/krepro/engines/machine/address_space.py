"""The memory that a launch can reach. Each region lies far from any other, at a fixed address."""

import numpy as np

from krepro.authoring.number_types import Array
from krepro.engines.buffers import describe_invalid_access
from krepro.engines.interface import CannotRunError
from krepro.engines.machine.native.library import REGION_BITS, REGION_START, TOP_RANGE, Region


class AddressSpace:
    """It only grows."""

    def __init__(self) -> None:
        self.regions: list[Region] = []
        self._names: list[str] = []
        self._arrays: list[Array] = []  # kept alive

    @property
    def next_address(self) -> int:
        return (TOP_RANGE - len(self.regions) << REGION_BITS) + REGION_START

    def add(self, name: str, content: Array, read_only_size: int, *, blank_width: int = 0) -> int:
        """Returns its address. `content` is used in place."""
        if len(self.regions) == TOP_RANGE:
            raise CannotRunError("the case has too many buffers and launches")
        address = self.next_address
        self.regions.append(Region(content.ctypes.data, content.size, read_only_size, blank_width))
        self._names.append(name)
        self._arrays.append(content)
        return address

    def add_constant(self, name: str, content: bytes) -> int:
        return self.add(name, np.frombuffer(content, np.uint8), len(content))

    def describe(self, address: int) -> str:
        number = TOP_RANGE - (address >> REGION_BITS)
        if not 0 <= number < len(self.regions):
            return f"at the null or wild address 0x{address % (1 << 63):x}"
        offset = address % (1 << REGION_BITS) - REGION_START
        return describe_invalid_access(self._names[number], self.regions[number].size, offset)
