"""Format lint's findings as SARIF, which code-scanning services and editors can display.

Specification: https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html
"""

import os
from pathlib import Path
from urllib.parse import quote

from krepro import __version__
from krepro.common import Json
from krepro.lint.summary import LintSummary
from krepro.model.finding import Code, Finding
from krepro.reports import findings as layout


def sarif(summary: LintSummary) -> Json:
    """Return a log with a result for each finding. An accepted finding is a suppressed result."""
    results = [_result(finding) for finding in summary.findings]
    for accepted in summary.accepted:
        suppression = {"kind": "external", "status": "accepted", "justification": accepted.reason}
        results.append(_result(accepted.finding) | {"suppressions": [suppression]})

    rules = []
    codes: set[Code] = {result["ruleId"] for result in results}
    for code in sorted(codes):
        descriptions = {"shortDescription": {"text": code.meaning}, "help": {"text": code.remedy}}
        rules.append({"id": code, **descriptions})
    driver = {"name": "krepro", "version": __version__, "rules": rules}
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def _result(finding: Finding) -> Json:
    site = finding.site
    result: Json = {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": _escape(f"{layout.full_message(finding)}; {finding.repair}")},
        "locations": [_location(finding.path, site.address if site else None)],
    }
    if site is None:
        return result
    result["properties"] = {"rule": site.rule}
    if site.kernel:
        result["locations"][0]["logicalLocations"] = [{"name": site.kernel, "kind": "function"}]
    related = []
    for origin in finding.origins:
        for line in origin.lines[:1]:
            location = {
                "artifactLocation": {"uri": quote(os.fsencode(line.file))},
                "region": {"startLine": line.line},
            }
            related.append(
                {
                    "physicalLocation": location,
                    "message": {"text": f"the source of {origin.address:#x}"},
                }
            )
    if site.cause_address is not None:
        message = {"text": _escape(site.cause_instruction or "")}
        related.insert(0, _location(finding.path, site.cause_address) | {"message": message})
    if related:
        result["relatedLocations"] = related
    return result


def _location(path: str, address: int | None) -> Json:
    """Return the location of a file, of an address in it, or of a line given as `FILE:LINE`."""
    physical: Json = {}
    file, _, line = path.rpartition(":")
    if line.isdecimal() and file.endswith((".yaml", ".csv")):
        path = file
        physical["region"] = {"startLine": int(line)}
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    physical["artifactLocation"] = {"uri": uri}
    if address is not None:
        physical["address"] = {"absoluteAddress": address}
    return {"physicalLocation": physical}


def _escape(text: str) -> str:
    """Escape the characters that make links and placeholders in a SARIF message."""
    for character in "\\[]":
        text = text.replace(character, f"\\{character}")
    return text.replace("{", "{{").replace("}", "}}")
