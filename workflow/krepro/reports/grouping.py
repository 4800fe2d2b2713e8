"""Findings by their cause, each cause with one repair."""

from collections.abc import Sequence
from dataclasses import dataclass

from krepro.model.finding import Code, Finding, Severity
from krepro.model.repairs import Advice, Regenerate
from krepro.reports.findings import merged_repairs
from krepro.reports.wording import plural

_OF_AN_EDIT = (Code.STALE_SOURCE, Code.STALE_ROW, Code.STALE_PIN)  # their path is the edited file


@dataclass(frozen=True)
class Cause:
    """The findings that one edit has brought, or all of one other kind."""

    title: str
    findings: list[Finding]
    command: str  # to paste; empty if there is none
    advice: list[str]


def by_cause(findings: Sequence[Finding]) -> list[Cause]:
    """Errors come first."""
    groups: dict[tuple[Severity, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: each.severity is Severity.WARNING):
        groups.setdefault((finding.severity, _edited_file(finding) or finding.code), []).append(
            finding
        )
    return [_cause(sharing) for sharing in groups.values()]


def _edited_file(finding: Finding) -> str | None:
    if finding.code not in _OF_AN_EDIT or not isinstance(finding.repair, Regenerate):
        return None
    file, _, line = finding.path.rpartition(":")
    return file if line.isdecimal() else finding.path


def _cause(findings: list[Finding]) -> Cause:
    first = findings[0]
    repairs = merged_repairs(findings)
    title = f"{first.path}: {first.message}"
    if len(findings) > 1 and (file := _edited_file(first)):
        folders = {each.repair for each in findings}
        title = f"A change to {file} has made {plural(len(folders), 'folder')} stale"
    elif len(findings) > 1:
        title += f", and {len(findings) - 1:,} more like it"
    commands = [str(repair) for repair in repairs if not isinstance(repair, Advice)]
    advice = [str(repair) for repair in repairs if isinstance(repair, Advice)]
    return Cause(title, findings, " && ".join(commands), advice)
