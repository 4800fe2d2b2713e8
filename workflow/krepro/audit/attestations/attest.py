"""Run `krepro attest`: check the shards and their commit, then write a statement for each shard."""

from dataclasses import dataclass, field
from pathlib import Path

from krepro.audit.attestations.attestor import Attestor
from krepro.model.finding import Finding, errors_in
from krepro.model.shard_layout import loader_root
from krepro.model.workspace import Workspace
from krepro.shards.checks.packed_selection import widen_to_packed
from krepro.stages.check_shards import check_locks_and_shards
from krepro.workspace.folder_state import check_folders
from krepro.workspace.selection import Selection


@dataclass
class Attested:
    """The statements that were written, or the findings that prevented writing them."""

    findings: list[Finding]
    files: list[Path] = field(default_factory=list)


def attest(
    workspace: Workspace, selection: Selection, prefix: Path, folder: Path, key: Path | None
) -> Attested:
    """Write a statement into `folder` for each selected shard under `prefix`, if all checks pass.

    A statement covers a whole shard, so every folder in the shard must be current, even if the
    filters leave it out. With `key`, the statements are signed.
    """
    packed = widen_to_packed(workspace, selection, loader_root(prefix)).selection
    unselected = sorted(set(packed.folders).difference(selection.folders))
    result = Attested(check_locks_and_shards(workspace, selection, prefix).findings)
    if unselected:
        result.findings += check_folders(workspace, unselected, with_data=False)
    if errors_in(result.findings):
        return result
    attestor = Attestor(workspace, packed, prefix, folder)
    result.findings += attestor.check_inputs_are_tracked()
    if not errors_in(result.findings):
        result.files = attestor.write(key)
    return result
