"""Survey a folder: put its records, its sources and its data to their checks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from krepro.common.cache import Cache
from krepro.formats.pointer import Pointer
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock, SkippedRow
from krepro.model.repairs import Advice, Regenerate
from krepro.model.workspace import Workspace
from krepro.operations.survey.attributes import check_attributes
from krepro.operations.survey.data import DataState, check_data
from krepro.operations.survey.features import check_features
from krepro.operations.survey.leftovers import JOURNAL, leftovers, orphans
from krepro.operations.survey.records import check_records
from krepro.operations.survey.sources import check_sources
from krepro.operations.survey.tunings import check_tuning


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


def survey(
    workspace: Workspace, folder: Folder, *, with_data: bool = True, verdicts: Cache | None = None
) -> FolderState:
    records = check_records(workspace, folder)
    findings = list(records.findings)
    current = {}
    skipped = {}
    data = DataState()
    if records.lock:
        freshness = check_sources(workspace, folder, records.lock)
        findings += freshness.findings
        current = freshness.current
        skipped = freshness.skipped
        if with_data:
            data = check_data(workspace, folder, records.lock, records.pointer, verdicts)
            findings += data.findings
        op = workspace.ops[folder.op_path]
        findings += check_attributes(workspace, op, folder, records.lock)
        # A version 1 lock does not record them.
        recorded = {built.file: built.features for built in records.lock.objects.values()}
        findings += check_features(op, folder, recorded | data.features)
        findings += _cut_short(folder, current)
    if errors_in(findings) and (workspace.root / JOURNAL).exists():
        # Any other repair would work against the swap that is still to be completed.
        findings = [replace(finding, repair=Regenerate()) for finding in errors_in(findings)]
    return FolderState(folder, records.lock, records.pointer, findings, current, data, skipped)


def _cut_short(folder: Folder, objects: dict[str, BuiltObject]) -> Iterator[Finding]:
    for built in objects.values():
        if built.launches and (last := built.launches[-1]).is_cut_short:
            advice = Advice("mend the builder, or end it at its last launcher")
            yield warning(Code.BUILDER_FAILED, f"{folder.path}/{built.file}", str(last.gap), advice)
            return  # its other objects have the same builder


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
        state = survey(workspace, folder, with_data=with_data, verdicts=verdicts)
        findings += [
            *state.findings,
            *check_tuning(workspace, folder, state.lock),
        ]
    findings += leftovers(workspace, orphans(workspace))
    return findings
