"""How long work says how far it has come. `cli/progress.py` shows it."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """One more item is finished."""

    done: int
    total: int
    event: str  # such as `compiled`
    label: str
    has_failed: bool = False


@dataclass(frozen=True)
class Standing:
    """How work stands at one moment."""

    done: int
    total: int
    failed: int
    share: float  # of the whole work, of which not every item is as much


Progress = Callable[[Step], None]


def unwatched(_: Step) -> None:
    """For work that nobody waits for."""
