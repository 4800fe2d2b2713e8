"""Group findings by their cause, so that the report can show one repair for each cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from krepro.model.finding import Code, Finding, Severity
from krepro.model.repairs import Advice, Regenerate
from krepro.reports.findings import full_message, merged_repairs
from krepro.reports.wording import plural

# A finding with one of these codes has the edited file as its path.
_EDIT_CODES = (Code.STALE_SOURCE, Code.STALE_ROW, Code.STALE_PIN)


@dataclass(frozen=True)
class Cause:
    """A group of findings: those that one edited file caused, or else all that share a code."""

    title: str
    findings: list[Finding]
    command: str  # the shell commands that repair them; empty if there are none
    advice: list[str]  # the repairs that are not commands


def group_by_cause(findings: Sequence[Finding]) -> list[Cause]:
    """Return the findings grouped by cause, with the errors before the warnings."""
    groups: dict[tuple[Severity, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity is Severity.WARNING):
        if finding.site:  # Its repair names an address, and means nothing apart from the finding.
            message = f"{full_message(finding)}; {finding.repair}"
            finding = replace(finding, message=message, repair=Advice(finding.code.remedy))
        key = (finding.severity, _edited_file(finding) or finding.code)
        groups.setdefault(key, []).append(finding)
    return [_summarise(group) for group in groups.values()]


def _edited_file(finding: Finding) -> str | None:
    """Return the file whose edit caused a finding, without a line number, or None."""
    if finding.code not in _EDIT_CODES or not isinstance(finding.repair, Regenerate):
        return None
    file, _, line = finding.path.rpartition(":")
    return file if line.isdecimal() else finding.path


def _summarise(findings: list[Finding]) -> Cause:
    """Return a group of findings with a title and their merged repairs."""
    first = findings[0]
    repairs = merged_repairs(findings)
    title = f"{first.path}: {first.message}"
    file = _edited_file(first)
    if len(findings) > 1 and file:
        # Each stale folder has a repair of its own, so counting the repairs counts the folders.
        folder_count = len({finding.repair for finding in findings})
        title = f"A change to {file} has made {plural(folder_count, 'folder')} stale"
    elif len(findings) > 1:
        title += f", and {len(findings) - 1:,} more like it"
    commands = [str(repair) for repair in repairs if not isinstance(repair, Advice)]
    advice = [str(repair) for repair in repairs if isinstance(repair, Advice)]
    return Cause(title, findings, " && ".join(commands), advice)
