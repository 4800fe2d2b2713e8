"""The memory image of a code object, as a runtime loads it."""

from dataclasses import dataclass

from krepro.common.kernel import Argument


@dataclass(frozen=True)
class Entry:
    """A kernel that can be launched."""

    symbol: str
    descriptor: int  # the address of its kernel descriptor
    hidden_arguments: tuple[Argument, ...]
    cluster_size: int = 1  # in workgroups, if the metadata fixes it


@dataclass(frozen=True)
class Image:
    """A code object laid out in memory. Its addresses are the file's, and so start at 0."""

    target: str
    memory: bytes
    code: range
    read_only_size: int
    pointers: tuple[tuple[int, int], ...]  # each pointer's own address, and the address it holds
    entries: tuple[Entry, ...]

    @property
    def machine_code(self) -> bytes:
        """The bytes of all instructions."""
        return self.memory[self.code.start : self.code.stop]

    def loaded_at(self, base: int) -> bytearray:
        """Return a copy of the memory, with its pointers relocated to the address `base`."""
        memory = bytearray(self.memory)
        for offset, address in self.pointers:
            memory[offset : offset + 8] = ((base + address) % (1 << 64)).to_bytes(8, "little")
        return memory
