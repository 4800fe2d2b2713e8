"""Format findings and their repairs as text or as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.model.finding import Code, Finding, Group, Severity, SourceLine, errors_in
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
        **(asdict(finding.site) if finding.site else {}),
        **({"origins": list(map(asdict, finding.origins))} if finding.origins else {}),
    }


def full_message(finding: Finding) -> str:
    """Return a finding's message, with the rule and the releases of a finding in machine code."""
    site = finding.site
    if site is None or finding.code is Code.LINT_UNREADABLE:
        return finding.message
    message = f"{finding.message} [{site.rule}]"
    if shipment := site.shipment:
        tags = ", ".join(shipment.tags) or "no tag"
        presence = "still current" if shipment.is_current else "no longer current"
        message += f" (object {shipment.sha256[:12]} of commit {shipment.commit[:12]}, in {tags}, {presence})"
    return message


def as_lines(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield a line for each finding, and then a list of the repairs of all errors.

    A warning, and a finding in machine code, has its repair on its own line instead.
    """
    for finding in findings:
        line = f"{finding.severity}[{finding.code}] {finding.path}: {full_message(finding)}"
        has_own_repair = finding.severity is Severity.WARNING or finding.site
        yield f"{line}; {finding.repair}" if has_own_repair else line
        for origin in finding.origins:
            own, *callers = source_lines(origin.lines, origin.problem)
            yield f"  {origin.address:#x} {own}"
            yield from (f"    {caller}" for caller in callers)
    if errors := [error for error in errors_in(findings) if not error.site]:
        yield ""
        needs_workspace = any(error.code.group is not Group.RECEIVED for error in errors)
        yield "To repair, from the workspace's root:" if needs_workspace else "To repair:"
        for repair in merged_repairs(errors):
            yield f"  {repair}"


def source_lines(lines: Sequence[SourceLine], problem: str | None) -> Iterator[str]:
    """Yield an instruction's own source line and those of its callers, or why it has none."""
    if problem:
        yield f"has no source line: {problem}"
    for number, line in enumerate(lines):
        place = f"{'inlined at' if number else 'at'} {line.file}:{line.line}"
        yield f"{place}: {line.text}" if line.text else place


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
