"""Defines what is found inside a bundle, a library, an archive or a wheel."""

import enum
from dataclasses import dataclass
from typing import NamedTuple


class Placement(enum.Enum):
    """How an object got its place in a file, and so how much its name means."""

    NAMED = enum.auto()  # Users load it by its name, as a file or by its key.
    LINKED = enum.auto()  # HIP finds its kernels by their symbols, whichever object has them.
    EMBEDDED = enum.auto()  # It is a constant of a program, which loads it as a whole.


class Variant(NamedTuple):
    """One ELF code object."""

    # Its name within the file, such as `pkg/libfoo.so/bundle3/gfx942:xnack-`. "" is the file itself.
    name: str
    content: bytes


@dataclass(frozen=True)
class ProcessorCode:
    """The code for one processor: an object, or a bundle's variants for xnack and sramecc."""

    place: str  # the name of the bundle, or else of the object
    variants: list[Variant]
    content: bytes  # the one object or bundle that stands for them all, as `import` stores it
    placement: Placement
    library: str | None  # the name of the outermost host binary or static archive around it
    processors: int = 1  # how many its bundle has code for


class Unread(NamedTuple):
    """A part of a file that may hold GPU code, and that cannot be read."""

    name: str
    cause: str  # It continues the name.
    repair: str = ""  # It is empty if the reader knows none.
    is_damaged: bool = True  # Otherwise it is sound, and of a kind that krepro does not read.
    file: str = ""  # the name of the innermost member that it is in, or "" for the file itself

    @property
    def explanation(self) -> str:
        """The cause and the repair, as one text that continues the name."""
        return f"{self.cause}; {self.repair}" if self.repair else self.cause
