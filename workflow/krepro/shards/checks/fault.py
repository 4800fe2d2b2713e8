"""The problems that the checks of a loader root report, and their conversion to findings."""

from dataclasses import dataclass

from krepro.model.finding import Code, Finding, Severity
from krepro.model.repairs import Advice, Repair

END_THE_CLASH = Advice("ship that op by one packer only, or give it another engine name and ids")
# Packing or installing again would not fix these faults.
_FIXED_ADVICE = {
    Code.SYMBOL_MISSING: Advice("register it in the provider, or correct the symbol's name"),
    Code.SCORER_OFF: Advice("add the scorer and its model to the op's descriptors"),
}


@dataclass(frozen=True, slots=True)
class Fault:
    """A problem in a shard. It becomes a finding once its full path and its repair are known."""

    code: Code
    path: str  # relative to its shard, or to the loader root for a check of the whole root
    message: str
    severity: Severity = Severity.ERROR
    repair: Repair | None = None  # if the fault needs a repair of its own


def as_finding(fault: Fault, path: str, repair: Repair) -> Finding:
    """Return the finding for a fault, with `repair` unless the fault or its code has its own."""
    repair = fault.repair or _FIXED_ADVICE.get(fault.code, repair)
    return Finding(fault.code, path, fault.message, repair, fault.severity)
