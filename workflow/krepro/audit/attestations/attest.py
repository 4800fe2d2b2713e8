"""Write a statement for each shard, once the shards and their commit have passed every check."""

from dataclasses import dataclass, field
from pathlib import Path

from krepro.audit.attestations.attestor import Attestor
from krepro.model.finding import Finding, errors_in
from krepro.model.shard_layout import loader_root
from krepro.model.workspace import Workspace
from krepro.shards.checks.packed_selection import as_packed
from krepro.stages.check_shards import check_current
from krepro.workspace.folder_state import findings_of
from krepro.workspace.selection import Selection


@dataclass
class Attested:
    """The statements that were written, or what stood in the way."""

    findings: list[Finding]
    files: list[Path] = field(default_factory=list)


def attest(
    workspace: Workspace, selection: Selection, prefix: Path, folder: Path, key: Path | None
) -> Attested:
    """A statement is of a whole shard, so all that the shard holds must be current."""
    whole = as_packed(workspace, selection, loader_root(prefix)).selection
    others = sorted(set(whole.folders).difference(selection.folders))
    result = Attested(check_current(workspace, selection, prefix).findings)
    if others:
        result.findings += findings_of(workspace, others, with_data=False)
    if errors_in(result.findings):
        return result
    attestor = Attestor(workspace, whole, prefix, folder)
    result.findings += attestor.obstacles()
    if not errors_in(result.findings):
        result.files = attestor.write(key)
    return result
