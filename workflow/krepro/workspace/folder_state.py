"""Inspect a folder: run the checks of its records, its sources and its data."""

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
from krepro.workspace.checks.leftovers import JOURNAL, check_leftovers, find_orphans
from krepro.workspace.checks.prebuilt_rows import check_attributes
from krepro.workspace.checks.records import check_records
from krepro.workspace.checks.settings import check_settings
from krepro.workspace.checks.sources import check_sources
from krepro.workspace.checks.tuning import check_tuning


@dataclass(frozen=True)
class FolderState:
    """The result of inspecting one folder."""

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
    """Check a folder's records, settings and sources and, if `with_data` is set, its files.

    `verdicts` is a cache that saves parsing the objects of a lock that has passed before.
    """
    records = check_records(workspace, folder)
    lock = records.lock
    findings = list(records.findings)
    current = {}
    skipped = {}
    data = DataState()
    op = workspace.ops[folder.op_path]
    findings += check_settings(op, has_old_lock=old_formats.needs_upgrade(lock))
    if lock:
        freshness = check_sources(workspace, folder, lock)
        findings += freshness.findings
        current = freshness.current
        skipped = freshness.skipped
        if with_data:
            data = check_data(workspace, folder, lock, records.pointer, verdicts)
            findings += data.findings
        findings += check_attributes(workspace, op, folder, lock)
        # The features that were read from the files win, since a version 1 lock records none.
        recorded_features = {built.file: built.features for built in lock.objects.values()}
        findings += check_features(op, folder, recorded_features | data.features)
    errors = errors_in(findings)
    if errors and (workspace.root / JOURNAL).exists():
        # An interrupted swap must be completed first. Any other repair would work against it.
        findings = [replace(error, repair=Regenerate()) for error in errors]
    return FolderState(folder, lock, records.pointer, findings, current, data, skipped)


def findings_for_shipping(state: FolderState) -> list[Finding]:
    """Return a folder's findings, with each `fixed-features` warning raised to an error.

    That finding matters only once the folder ships. It stays a warning if an earlier release
    recorded the folder, because such a folder must still pack.
    """
    is_old = old_formats.needs_upgrade(state.lock)
    findings = []
    for finding in state.findings:
        if finding.code is Code.FIXED_FEATURES and not is_old:
            finding = replace(finding, severity=Severity.ERROR)
        findings.append(finding)
    return findings


def check_folders(
    workspace: Workspace,
    folders: Iterable[Folder],
    *,
    with_data: bool = True,
    verdicts: Cache | None = None,
) -> list[Finding]:
    """Check these folders for shipping, and return their findings and those of the workspace."""
    findings = []
    for folder in folders:
        state = inspect_folder(workspace, folder, with_data=with_data, verdicts=verdicts)
        findings += findings_for_shipping(state)
        findings += check_tuning(workspace, folder, state.lock)
    findings += check_leftovers(workspace, find_orphans(workspace))
    return findings
