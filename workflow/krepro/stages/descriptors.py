"""The second stage, which writes the descriptors in the authored form that upstream's packer takes."""

from dataclasses import dataclass, field
from pathlib import Path

from krepro.descriptors.authored_root import authored_root_files
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.shards.checks.descriptor_root import compare_descriptor_root
from krepro.shards.output_folder import (
    DESCRIPTORS_STAMP,
    descriptors_output,
    finish_output,
    read_ledger,
    require_usable,
)
from krepro.shards.outputs import STAMP_TEXT
from krepro.shards.update import apply_update, plan_update
from krepro.stages.gate import check_selection
from krepro.storage.file_lock import holding_folder
from krepro.storage.files import write_atomically
from krepro.workspace.selection import Selection


@dataclass(frozen=True)
class DescriptorsResult:
    """The result of `krepro descriptors`."""

    findings: list[Finding]
    has_changed: bool = False
    quarantined: list[str] = field(default_factory=list)


def descriptors(
    workspace: Workspace, selection: Selection, out: Path, *, only_check: bool
) -> DescriptorsResult:
    """Write the descriptor root to `out`, or with `only_check` report how `out` differs from it.

    Nothing is written unless the selected objects are intact and current.
    """
    findings = check_selection(workspace, selection)
    if errors_in(findings):
        return DescriptorsResult(findings)
    if only_check:
        return DescriptorsResult(findings + check_descriptors(workspace, selection, out))

    output = descriptors_output(workspace, out)
    require_usable(output)
    files = authored_root_files(workspace, selection.folders)
    with holding_folder(out.parent):
        if output.is_default:
            files[DESCRIPTORS_STAMP] = STAMP_TEXT
        elif not output.stamp.exists():
            # This stamp holds the ledger, so it is not part of the plan. The plan leaves it in
            # place like a foreign file, and so never replaces the user's folder as a whole.
            write_atomically(output.stamp, STAMP_TEXT)
        plan = plan_update(output, read_ledger(output), files)
        quarantined = apply_update(workspace, plan)
        finish_output(output, STAMP_TEXT, plan.digests)
    return DescriptorsResult(findings, plan.has_changes or bool(quarantined), quarantined)


def check_descriptors(workspace: Workspace, selection: Selection, out: Path) -> list[Finding]:
    """Return how the descriptor root at `out` differs from what this stage would write."""
    return compare_descriptor_root(workspace, selection, descriptors_output(workspace, out))
