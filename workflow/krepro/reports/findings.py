"""Format findings and their repairs as text or as JSON."""

from collections.abc import Iterator, Sequence

from krepro.common import Json
from krepro.model.finding import Finding, Severity, errors_in
from krepro.model.folder import Folder
from krepro.model.repairs import CheckOut, Pull, Regenerate, Repair


def as_json(finding: Finding) -> Json:
    """Return a finding as an entry of the key `findings` in the output of --json."""
    return {
        "code": finding.code,
        "path": finding.path,
        "message": finding.message,
        "repair": str(finding.repair),
        "severity": finding.severity,
    }


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield a line for each finding, and then a list of the repairs of all errors.

    A warning has its repair on its own line instead.
    """
    for finding in findings:
        line = f"{finding.severity}[{finding.code}] {finding.path}: {finding.message}"
        yield f"{line}; {finding.repair}" if finding.severity is Severity.WARNING else line
    if errors := errors_in(findings):
        yield ""
        yield "To repair, from the workspace's root:"
        for repair in merged_repairs(errors):
            yield f"  {repair}"


def merged_repairs(findings: Sequence[Finding]) -> list[Repair]:
    """Return the findings' repairs without duplicates, and in as few commands as possible.

    All checkouts are merged into one command. The same goes for pulls and for regenerations.
    """
    to_check_out: list[Folder] = []
    to_pull: list[Folder] = []
    to_regenerate: list[Folder] = []
    others: list[Repair] = []
    for repair in dict.fromkeys(finding.repair for finding in findings):
        match repair:
            case CheckOut():
                to_check_out += repair.folders
            case Pull():
                to_pull += repair.folders
            case Regenerate(is_fresh=False) if repair.folders:
                to_regenerate += repair.folders
            case _:
                others.append(repair)
    merged: list[Repair] = []
    if to_check_out:
        merged.append(CheckOut(tuple(to_check_out)))
    if to_pull:
        merged.append(Pull(tuple(to_pull)))
    regenerates_everything = Regenerate() in others or Regenerate(then_pack=True) in others
    if to_regenerate and not regenerates_everything:
        merged.append(Regenerate(tuple(to_regenerate)))
    return merged + others
