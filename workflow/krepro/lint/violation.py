"""What lint finds in an object. A violation depends only on the object's bytes, so it is cached."""

import enum
from typing import NamedTuple


class ViolationKind(enum.StrEnum):
    """A kind of violation. The values are those of the finding codes."""

    WAIT = "lint-wait"
    HAZARD = "lint-hazard"
    ERRATUM = "lint-erratum"
    RESOURCES = "lint-resources"
    NOT_CHECKED = "lint-not-checked"
    UNREADABLE = "lint-unreadable"


class Place(NamedTuple):
    """An instruction, at its address as `llvm-objdump` prints it."""

    address: int
    text: str

    def __str__(self) -> str:
        return f"{self.address:#x} `{self.text}`"


class Violation(NamedTuple):
    """A broken rule, or a reason why some code could not be checked."""

    kind: ViolationKind
    rule: str
    message: str
    repair: str
    place: Place | None = None  # the instruction that goes wrong
    cause: Place | None = None  # the earlier instruction that it depends on
    kernel: str | None = None
    variant: str | None = None  # the target of its item, in a bundle that has several
    stands_for_more: bool = False  # later violations of its rule in its kernel are left out


def not_checked(rule: str, message: str, place: Place | None = None) -> Violation:
    """Return the violation for code that lint cannot check, and that may well be right."""
    return Violation(ViolationKind.NOT_CHECKED, rule, message, "review that code by hand", place)


def unreadable(cause: str) -> Violation:
    """Return the violation for a file that is no code object.

    `cause` is the text of a FormatError: it continues the file's name, and may end with `; REPAIR`.
    """
    message, _, repair = cause.partition("; ")
    return unreadable_part(message, repair)


def unreadable_part(message: str, repair: str) -> Violation:
    """Return the violation for a file, or a part of one, that cannot be read. `repair` may be empty."""
    repair = repair or "give a whole and undamaged code object, or a file that holds some"
    return Violation(ViolationKind.UNREADABLE, "unreadable", message, repair)
