"""Define a check that takes each object alone, so that its work can be done on any machine.

Lint, numerics and the audit's rebuilds are such checks. Each selects its objects and sums up their
outcomes itself, and gets the outcomes from a `Runner`. `krepro.cluster` has the other runners.
"""

import abc
from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from krepro.model.finding import Finding
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace


class RecordedObject(Protocol):
    """An object that a lock records."""

    @property
    def path(self) -> str:
        """The path of the object's file, relative to the workspace."""

    @property
    def built(self) -> BuiltObject:
        """The object's entry in the lock."""


Subject = TypeVar("Subject", bound=RecordedObject)
Outcome = TypeVar("Outcome")


class ObjectCheck(abc.ABC, Generic[Subject, Outcome]):
    """The costly part of a check. The check, its subjects and its outcomes must be picklable."""

    relative_cost: float  # the time for an object, over the time to compile that object

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The check's name in messages. No two checks of one command have the same name."""

    @abc.abstractmethod
    def run(
        self, workspace: Workspace, subjects: Sequence[Subject], jobs: int | None
    ) -> Iterator[tuple[Subject, Outcome]]:
        """Check the objects on this machine, `jobs` at a time, and yield each with its outcome."""

    @abc.abstractmethod
    def key(self, subject: Subject) -> str:
        """Return a digest of the object's bytes and of the settings that it is checked with."""

    @abc.abstractmethod
    def has_failed(self, subject: Subject, outcome: Outcome) -> bool:
        """Return whether the progress bar counts an outcome as a failure. This is no verdict."""

    def uncached(self, workspace: Workspace, subjects: Sequence[Subject]) -> list[Subject]:
        """Return the objects for which `run` would find no outcome in a cache."""
        return list(subjects)

    def adopt(self, workspace: Workspace, subject: Subject, outcome: Outcome) -> bool:
        """Cache the outcome of another process, or return False if its inputs have changed since."""
        return True


class Runner:
    """A source of outcomes. This one checks the objects in this process."""

    def run(
        self,
        check: ObjectCheck[Subject, Outcome],
        workspace: Workspace,
        subjects: Sequence[Subject],
        jobs: int | None,
    ) -> Iterator[tuple[Subject, Outcome | Finding]]:
        """Yield each object with its outcome, or with the error that says why it has none."""
        return check.run(workspace, subjects, jobs)


IN_THIS_PROCESS = Runner()
