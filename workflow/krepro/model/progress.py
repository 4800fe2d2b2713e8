"""Defines the events by which a long task reports its progress. `cli/progress.py` displays them."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A report that one more item is finished."""

    done: int
    total: int
    event: str  # such as `compiled`
    label: str
    has_failed: bool = False


@dataclass(frozen=True)
class ProgressSnapshot:
    """A snapshot of a task's progress."""

    done: int
    total: int
    failed: int
    share: float  # the finished fraction of the work, which may weigh items differently


Progress = Callable[[Step], None]


def ignore_progress(_: Step) -> None:
    """Ignore a step. This is the `Progress` callback for a caller that shows no progress."""
