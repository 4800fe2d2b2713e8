"""Tell which names in a history stand for the same object or op."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from krepro.provenance.lock_log import LockLog, Step


class Rename(NamedTuple):
    """A change of name, from the one that a thing has in a parent commit."""

    parent: str | None
    old: str
    new: str


class KeptName(NamedTuple):
    """A name that stands for the same thing in a merge as in one of its parents."""

    parent: str | None
    name: str


class _Owner(NamedTuple):
    """The thing that took a name in a step, or left it."""

    step: Step
    number: int
    has_left: bool


class Identities:
    """A number for each thing, which stays with it when it is renamed. Give it steps in order.

    A name is looked up in the history of one commit, so a rename does not affect other branches.
    """

    def __init__(self, log: LockLog) -> None:
        self._log = log
        self._first_owners: dict[str, int] = {}
        self._later_owners: dict[str, list[_Owner]] = {}
        self._unused = itertools.count()

    def number_of(self, name: str, commit: str | None) -> int:
        """Return the number of the thing that has this name in a commit, or last had it."""
        if owner := self._last_owner(name, commit):
            return owner.number
        if name not in self._first_owners:
            self._first_owners[name] = next(self._unused)
        return self._first_owners[name]

    def add(self, step: Step, name: str) -> None:
        """Record that a thing appeared. It is the name's last owner, unless that was renamed."""
        owner = self._last_owner(name, step.commit_id)
        if owner and owner.has_left:
            self._later_owners[name].append(_Owner(step, next(self._unused), has_left=False))

    def rename(self, step: Step, renames: Sequence[Rename]) -> None:
        """Record all of a step's renames. They take effect together, as a swap needs."""
        numbered = [(one, self.number_of(one.old, one.parent)) for one in renames]
        for one, number in numbered:
            self._later_owners.setdefault(one.old, []).append(_Owner(step, number, has_left=True))
        for one, number in numbered:
            self._later_owners.setdefault(one.new, []).append(_Owner(step, number, has_left=False))

    def keep(self, merge: Step, names: Iterable[KeptName]) -> None:
        """Record which parent's thing has each name after a merge. This overrides its renames.

        The parents may disagree about a name, and the order of their commits does not settle that.
        """
        for parent, name in names:
            if name in self._later_owners:
                number = self.number_of(name, parent)
                self._later_owners[name].append(_Owner(merge, number, has_left=False))

    def _last_owner(self, name: str, commit: str | None) -> _Owner | None:
        owners = reversed(self._later_owners.get(name, []))
        return next((one for one in owners if self._log.leads_to(one.step, commit)), None)
