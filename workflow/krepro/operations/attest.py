"""Write a statement for each shard, once the shards and their commit have passed every check."""

from dataclasses import dataclass, field
from pathlib import Path

from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations.audit.attestations import Attestor
from krepro.operations.selection import Selection
from krepro.operations.stages.check_shards import check_current


@dataclass
class Attested:
    """The statements that were written, or what stood in the way."""

    findings: list[Finding]
    files: list[Path] = field(default_factory=list)


def attest(
    workspace: Workspace, selection: Selection, prefix: Path, folder: Path, key: Path | None
) -> Attested:
    result = Attested(check_current(workspace, selection, prefix).findings)
    if errors_in(result.findings):
        return result
    attestor = Attestor(workspace, selection, prefix, folder)
    result.findings += attestor.obstacles()
    if not errors_in(result.findings):
        result.files = attestor.write(key)
    return result
