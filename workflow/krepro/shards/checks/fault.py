"""What the checks of a loader's root report."""

from dataclasses import dataclass

from krepro.model.finding import Code, Severity


@dataclass(frozen=True, slots=True)
class Fault:
    """A finding that does not know yet where its root is, or what repairs it."""

    code: Code
    path: str  # within its shard, or within the root for a check of the whole
    message: str
    severity: Severity = Severity.ERROR
