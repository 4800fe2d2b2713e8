"""Defines the ways in which a change can make an object worse."""

import enum
from dataclasses import dataclass


class Kind(enum.StrEnum):
    """A value of `krepro diff --fail-on`."""

    SPILLS = "spills"
    SCRATCH = "scratch"
    OCCUPANCY = "occupancy"
    ABI = "abi"
    REMOVED = "removed"


@dataclass(frozen=True)
class Regression:
    """One way in which one object got worse. The field names are stored, and are JSON keys."""

    object: str  # its folder and its name
    kind: Kind
    kernel: str | None = None  # only if the object has several
    before: int | None = None  # this and `after` are for a kind that is a number
    after: int | None = None
    change: str | None = None  # for any other kind

    @property
    def description(self) -> str:
        """A phrase such as `spills 0 -> 268`."""
        subject = f"{self.kind} of {self.kernel}" if self.kernel else self.kind
        if self.after is not None:
            return f"{subject} {self.before} -> {self.after}"
        return f"ABI: {self.change}" if self.kind is Kind.ABI else str(self.change)

    @property
    def factor(self) -> float:
        """How many times worse a number got. Any rise from 0 counts as a rise from 1 by as much."""
        low, high = sorted((self.before or 0, self.after or 0))
        return high / low if low else high + 1

    def is_no_worse_than(self, other: "Regression") -> bool:
        """Return whether this leaves an object at least as well off as a regression of its kind."""
        if self.after is None or other.after is None:
            return (self.after, self.change) == (other.after, other.change)
        return not is_worse(self.kind, other.after, self.after)


def is_worse(kind: Kind, before: int, after: int) -> bool:
    """Return whether a number has changed for the worse."""
    return after < before if kind is Kind.OCCUPANCY else after > before
