"""Tell which names in a history stand for the same object or op."""

import itertools


class Lineages:
    """A number for each thing, which stays with it when it is renamed. Give it events in order.

    An old name keeps its number, since another branch may still use it, until a new thing takes it.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._vacated: set[str] = set()
        self._unused = itertools.count()

    def number_of(self, name: str) -> int:
        """Return the number of the thing that has, or last had, this name."""
        if name not in self._numbers:
            self._numbers[name] = next(self._unused)
        return self._numbers[name]

    def add(self, name: str) -> None:
        """Record that a thing appeared. It is the name's last owner, unless that was renamed."""
        if name in self._vacated:
            self._vacated.remove(name)
            del self._numbers[name]

    def rename(self, old: str, new: str) -> None:
        """Record that a thing changed its name."""
        self._numbers[new] = self.number_of(old)
        self._vacated.add(old)
        self._vacated.discard(new)
