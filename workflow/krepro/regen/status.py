"""Report what a regeneration would do and why, for `krepro status`."""

from dataclasses import dataclass

from krepro.model.filters import Filters
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.regen.plan import Goal, plan
from krepro.workspace.absent_data import explain_absent_data
from krepro.workspace.checks.sources import DOUBT_CODES
from krepro.workspace.checks.tuning import check_tuning


@dataclass(frozen=True)
class Status:
    """A summary of which objects are current and which are stale."""

    findings: list[Finding]
    unchanged: int  # the number of current objects
    skipped: int  # the number of rows that the predicate refuses
    stale: dict[Folder, list[str]]  # the names of the objects to build, by folder to rewrite

    @property
    def has_gaps(self) -> bool:
        """Whether some object may have inputs that its lock does not list."""
        return any(finding.code in DOUBT_CODES for finding in self.findings)


def status(workspace: Workspace, filters: Filters) -> Status:
    """Plan a regeneration of the selected folders without running it, and check their tuning."""
    planned = plan(workspace, Goal(filters), renew=False)
    stale = {}
    for folder_plan in planned.folders:
        stale[folder_plan.folder] = [task.name for task in folder_plan.tasks]
    findings = explain_absent_data(workspace, planned.reasons)
    for folder in planned.current:
        op = workspace.ops[folder.op_path]
        if op.tunings or op.ships_only_winners:
            findings += check_tuning(workspace, folder, workspace.lock(folder))
    return Status(findings, planned.unchanged, len(planned.skipped), stale)
