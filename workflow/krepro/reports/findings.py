"""Findings and their repairs, for people and for programs."""

from collections.abc import Iterator, Sequence

from krepro.common import Json
from krepro.model.finding import Finding, Severity, errors_in
from krepro.model.folder import Folder
from krepro.model.repairs import CheckOut, Pull, Regenerate, Repair


def as_json(finding: Finding) -> Json:
    return {
        "code": finding.code,
        "path": finding.path,
        "message": finding.message,
        "repair": str(finding.repair),
        "severity": finding.severity,
    }


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """A warning has its repair beside it. Those of the errors follow as one list."""
    for finding in findings:
        line = f"{finding.severity}[{finding.code}] {finding.path}: {finding.message}"
        yield f"{line}; {finding.repair}" if finding.severity is Severity.WARNING else line
    if errors := errors_in(findings):
        yield ""
        yield "To repair, from the workspace's root:"
        yield from (f"  {repair}" for repair in merged_repairs(errors))


def merged_repairs(findings: Sequence[Finding]) -> list[Repair]:
    """Each repair once, with all checkouts made one command, as are all pulls and all regenerations."""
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
    covers_all = Regenerate() in others or Regenerate(then_pack=True) in others
    if to_regenerate and not covers_all:
        merged.append(Regenerate(tuple(to_regenerate)))
    return merged + others
