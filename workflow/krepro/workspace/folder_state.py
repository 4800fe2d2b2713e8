"""Survey a folder: put its records, its sources and its data to their checks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from krepro.common.cache import Cache
from krepro.formats.pointer import Pointer
from krepro.model import old_formats
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock, SkippedRow
from krepro.model.repairs import Regenerate
from krepro.model.workspace import Workspace
from krepro.workspace.checks.data import DataState, check_data
from krepro.workspace.checks.features import check_features
from krepro.workspace.checks.leftovers import JOURNAL, leftovers, orphans
from krepro.workspace.checks.prebuilt_rows import check_attributes
from krepro.workspace.checks.records import check_records
from krepro.workspace.checks.settings import check_settings
from krepro.workspace.checks.sources import check_sources
from krepro.workspace.checks.tuning import check_tuning


@dataclass(frozen=True)
class FolderState:
    """How one folder stands."""

    folder: Folder
    lock: Lock | None
    pointer: Pointer | None
    findings: list[Finding]
    current: dict[str, BuiltObject]  # recorded objects that a compile would give again
    data: DataState
    skipped: dict[str, SkippedRow]  # recorded rows that the predicate would refuse again


def inspect_folder(
    workspace: Workspace, folder: Folder, *, with_data: bool = True, verdicts: Cache | None = None
) -> FolderState:
    records = check_records(workspace, folder)
    findings = list(records.findings)
    current = {}
    skipped = {}
    data = DataState()
    op = workspace.ops[folder.op_path]
    is_old = old_formats.needs_upgrade(records.lock)
    findings += check_settings(op, is_of_an_earlier_release=is_old)
    if records.lock:
        freshness = check_sources(workspace, folder, records.lock)
        findings += freshness.findings
        current = freshness.current
        skipped = freshness.skipped
        if with_data:
            data = check_data(workspace, folder, records.lock, records.pointer, verdicts)
            findings += data.findings
        findings += check_attributes(workspace, op, folder, records.lock)
        # A version 1 lock does not record them.
        recorded = {built.file: built.features for built in records.lock.objects.values()}
        findings += check_features(op, folder, recorded | data.features)
    if errors_in(findings) and (workspace.root / JOURNAL).exists():
        # Any other repair would work against the swap that is still to be completed.
        findings = [replace(finding, repair=Regenerate()) for finding in errors_in(findings)]
    return FolderState(folder, records.lock, records.pointer, findings, current, data, skipped)


def as_obstacles_to_shipping(state: FolderState) -> list[Finding]:
    """Return a folder's findings, with those as errors that only matter once it ships.

    What an earlier release recorded must still pack, so there they stay warnings.
    """
    is_old = old_formats.needs_upgrade(state.lock)
    return [
        replace(each, severity=Severity.ERROR)
        if each.code is Code.FIXED_FEATURES and not is_old
        else each
        for each in state.findings
    ]


def findings_of(
    workspace: Workspace,
    folders: Iterable[Folder],
    *,
    with_data: bool = True,
    verdicts: Cache | None = None,
) -> list[Finding]:
    """Those of each folder, and of the workspace as a whole."""
    findings = []
    for folder in folders:
        state = inspect_folder(workspace, folder, with_data=with_data, verdicts=verdicts)
        findings += [
            *as_obstacles_to_shipping(state),
            *check_tuning(workspace, folder, state.lock),
        ]
    findings += leftovers(workspace, orphans(workspace))
    return findings
