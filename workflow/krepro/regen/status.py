"""Say what a regeneration would do, and why."""

from dataclasses import dataclass

from krepro.model.filters import Filters
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.regen.plan import Goal, plan
from krepro.workspace.checks.sources import DOUBT_CODES
from krepro.workspace.checks.tuning import check_tuning


@dataclass(frozen=True)
class Status:
    """What is current, and what is not."""

    findings: list[Finding]
    unchanged: int
    skipped: int  # rows that the predicate refuses
    stale: dict[Folder, list[str]]  # each folder to rewrite, with the objects to build

    @property
    def has_gaps(self) -> bool:
        """Whether an object may have more inputs than were compared."""
        return any(finding.code in DOUBT_CODES for finding in self.findings)


def status(workspace: Workspace, filters: Filters) -> Status:
    planned = plan(workspace, Goal(filters), renew=False)
    stale = {each.folder: [task.name for task in each.tasks] for each in planned.folders}
    findings = list(planned.reasons)
    for folder in planned.current:
        op = workspace.ops[folder.op_path]
        if op.tunings or op.ships_only_winners:
            findings += check_tuning(workspace, folder, workspace.lock(folder))
    return Status(findings, planned.unchanged, len(planned.skipped), stale)
