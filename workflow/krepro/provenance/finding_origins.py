"""Add source lines to the findings of lint and of numerics, for their flag `--lines`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from krepro.model.filters import EVERYTHING
from krepro.model.finding import Finding, Origin
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.provenance.past_objects import PastObjects, Unavailable
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit, Search
from krepro.provenance.source_lines import Lookup, find_origins

# An engine reports a fault as text, which names an instruction by its address and in backticks.
_INSTRUCTION = re.compile(r"\b(0x[0-9a-f]+) `")
_NOT_RECORDED = "no lock records an object at this path"

_Version = tuple[str | None, str]  # an object's commit and its path


def with_origins(
    workspace: Workspace, findings: Sequence[Finding], conditions: CompileConditions
) -> list[Finding]:
    """Return the findings, each with the origins of the instructions that its message names."""
    addresses: dict[_Version, set[int]] = {}
    for finding in findings:
        if named := _addresses_in(finding):
            addresses.setdefault(_version_of(finding), set()).update(named)

    history = History(workspace)
    groups: dict[tuple[str | None, Folder], list[Hit]] = {}
    for commit in {commit for commit, _ in addresses}:
        for hit in Search(history, commit, EVERYTHING).present:
            if (commit, hit.path) in addresses:
                groups.setdefault((commit, hit.folder), []).append(hit)

    origins: dict[_Version, dict[int, Origin]] = {}
    source = PastObjects(history, conditions)
    for (commit, _), hits in groups.items():
        lookups = []
        for hit, content in source.fetch(hits):
            wanted = addresses[commit, hit.path]
            if isinstance(content, Unavailable):
                problem = f"{content.cause}; {content.repair}"
                origins[commit, hit.path] = {one: Origin(one, (), problem) for one in wanted}
            else:
                lookups.append(Lookup(hit, content, wanted))
        for path, by_address in find_origins(history, lookups, conditions).items():
            origins[commit, path] = by_address

    annotated = []
    for finding in findings:
        known = origins.get(_version_of(finding), {})
        found = [known.get(one) or Origin(one, (), _NOT_RECORDED) for one in _addresses_in(finding)]
        annotated.append(replace(finding, origins=tuple(found)))
    return annotated


def _addresses_in(finding: Finding) -> list[int]:
    if site := finding.site:
        return [one for one in dict.fromkeys([site.address, site.cause_address]) if one is not None]
    return [int(text, 16) for text in dict.fromkeys(_INSTRUCTION.findall(finding.message))]


def _version_of(finding: Finding) -> _Version:
    shipment = finding.site.shipment if finding.site else None
    return shipment.commit if shipment else None, finding.path
