"""Defines the ways in which a change can make an object worse."""

import enum
import math
from dataclasses import dataclass


class RegressionKind(enum.StrEnum):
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
    kind: RegressionKind
    kernel: str | None = None  # only if the object has several
    before: int | None = None  # this and `after` are for a figure that got worse
    after: int | None = None
    change: str | None = None  # for any other regression
    # For the ABI, the digests of the whole interface, which `change` only sums up
    old_interface: str | None = None
    new_interface: str | None = None

    @property
    def description(self) -> str:
        """A phrase such as `spills 0 -> 268`."""
        subject = f"{self.kind} of {self.kernel}" if self.kernel else self.kind
        if self.after is not None:
            return f"{subject} {self.before} -> {self.after}"
        if self.kind is RegressionKind.SCRATCH:
            return f"{subject}: {self.change}"
        return f"ABI: {self.change}" if self.kind is RegressionKind.ABI else str(self.change)

    @property
    def factor(self) -> float:
        """How many times worse a number got. Any rise from 0 counts as a rise from 1 by as much."""
        if self.kind is RegressionKind.SCRATCH and self.after is None:
            return math.inf  # A dynamic stack has no bound.
        low, high = sorted((self.before or 0, self.after or 0))
        return high / low if low else high + 1


def is_worse(kind: RegressionKind, before: int, after: int) -> bool:
    """Return whether a number has changed for the worse."""
    return after < before if kind is RegressionKind.OCCUPANCY else after > before
