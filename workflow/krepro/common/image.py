"""A code object as a runtime loads it."""

from dataclasses import dataclass

from krepro.common.kernel import Argument


@dataclass(frozen=True)
class Entry:
    """A kernel that can be launched."""

    symbol: str
    descriptor: int  # its address
    hidden_arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Image:
    """Addresses are those of the file, and so start at 0."""

    target: str
    memory: bytes
    code: range
    read_only_size: int
    pointers: tuple[tuple[int, int], ...]  # where each lies, and the address that it is to hold
    entries: tuple[Entry, ...]

    def loaded_at(self, base: int) -> bytearray:
        memory = bytearray(self.memory)
        for place, address in self.pointers:
            memory[place : place + 8] = ((base + address) % (1 << 64)).to_bytes(8, "little")
        return memory
