"""Defines the entries of `accept_lint` in op.yaml, by which an op accepts findings of lint."""

import fnmatch
from dataclasses import dataclass

from krepro.formats.yaml_text import Node


@dataclass(frozen=True)
class Acceptance:
    """A statement that some findings are harmless. A field that is None matches anything."""

    rule: str  # a rule's name, or a finding code
    reason: str
    place: str  # the file and line of the entry
    name: str | None = None  # of the object; `*` matches any text, here and in `kernel`
    target: str | None = None
    kernel: str | None = None
    address: int | None = None

    def covers(self, target: str, name: str, kernel: str | None) -> bool:
        """Return whether the entry applies to a kernel of an object."""
        bare_name = name.removesuffix(".hsaco")
        return (
            (self.target is None or self.target.lower() == target)
            and (
                self.name is None
                or fnmatch.fnmatchcase(bare_name, self.name.removesuffix(".hsaco"))
            )
            and (self.kernel is None or fnmatch.fnmatchcase(kernel or "", self.kernel))
        )


def read_acceptances(document: Node) -> tuple[Acceptance, ...]:
    """Return the entries of a validated op.yaml."""
    entries = document.get("accept_lint", ())
    return tuple(Acceptance(place=entry.place, **entry.plain()) for entry in entries)
