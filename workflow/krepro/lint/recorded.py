"""Lint objects that a lock records, and apply what their op says about the findings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from krepro.common.launch import fixed_block
from krepro.lint.runs import (
    Request,
    Result,
    cache_key,
    check_all,
    fetch_bundles,
    fetch_shared,
    load_cached,
    store_result,
)
from krepro.lint.summary import Accepted, LintSummary, finding_for
from krepro.lint.violation import Violation, ViolationKind, not_checked
from krepro.model.filters import EVERYTHING, Filters
from krepro.model.finding import Code, Finding, Severity, Shipment, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.lint_acceptance import Acceptance
from krepro.model.lock import BuiltObject, Lock
from krepro.model.params import FILE as PARAMS_FILE
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.workspace import locking
from krepro.workspace.folder_state import FolderState, inspect_folder
from krepro.workspace.object_check import IN_THIS_PROCESS, ObjectCheck, Runner
from krepro.workspace.stored_objects import read_from_folder


@dataclass(frozen=True)
class Subject:
    """A recorded object to lint."""

    folder: Folder
    built: BuiltObject
    lock: Lock
    acceptances: Sequence[Acceptance]

    @property
    def path(self) -> str:
        """The path of the object's file, relative to the workspace."""
        return f"{self.folder.path}/{self.built.file}"

    def request(self, content: bytes = b"") -> Request:
        """Return the request that checks the object."""
        return Request(self.built.sha256, content, _largest_workgroups(self.built))


def _largest_workgroups(built: BuiltObject) -> dict[str, int]:
    """Return the most threads of each kernel all of whose recorded launches have a fixed block."""
    threads: dict[str, int] = {}
    unknown = set()
    for launch in built.launches:
        if block := fixed_block(launch):
            threads[launch.symbol] = max(math.prod(block), threads.get(launch.symbol, 0))
        else:
            unknown.add(launch.symbol)
    return {symbol: count for symbol, count in threads.items() if symbol not in unknown}


class Lint(ObjectCheck[Subject, Result]):
    """The check of a recorded object's machine code."""

    name = "lint"
    relative_cost = 0.04

    def run(
        self, workspace: Workspace, subjects: Sequence[Subject], jobs: int | None
    ) -> Iterator[tuple[Subject, Result]]:
        def read(subject: Subject) -> Request | Result:
            if cached := load_cached(subject.request()):
                return cached
            content = read_from_folder(
                workspace, subject.folder, subject.built.file, subject.built.sha256
            )
            if content is None:
                return Result([not_checked("missing", "its file changed while lint was running")])
            return subject.request(content)

        return check_all(((subject, read(subject)) for subject in subjects), jobs)

    def key(self, subject: Subject) -> str:
        return cache_key(subject.request())

    def has_failed(self, subject: Subject, outcome: Result) -> bool:
        return any(
            not any(_accepts(acceptance, subject, violation) for acceptance in subject.acceptances)
            for violation in outcome.violations
        )

    def uncached(self, workspace: Workspace, subjects: Sequence[Subject]) -> list[Subject]:
        fetch_shared(subject.request() for subject in subjects)
        return [subject for subject in subjects if not load_cached(subject.request())]

    def adopt(self, workspace: Workspace, subject: Subject, outcome: Result) -> bool:
        # The cause of code that went unchecked may lie in that machine, such as a crash.
        if all(one.kind is not ViolationKind.NOT_CHECKED for one in outcome.violations):
            store_result(subject.request(), outcome)
        return True


def lint_workspace(
    workspace: Workspace,
    filters: Filters,
    jobs: int | None,
    progress: Progress,
    runner: Runner = IN_THIS_PROCESS,
) -> LintSummary:
    """Check the selected objects of the working tree. A stale or missing object is an error."""
    with locking.shared_lock(workspace.root):
        states = [inspect_folder(workspace, folder) for folder in filters.among(workspace)]
        names = {state.folder: _object_names(workspace, state) for state in states}
        filters.require_known_names(set().union(*names.values()))
        if filters.names:
            states = [
                state for state in states if any(map(filters.includes_name, names[state.folder]))
            ]
        summary = lint_folders(workspace, states, jobs, progress, filters, runner)

    for state in states:
        summary.findings += errors_in(state.findings)
    if not (summary.objects or errors_in(summary.findings)):
        advice = Advice("add an op, or select more objects")
        message = "the workspace has no object"
        summary.findings.append(Finding(Code.NOTHING_TO_CHECK, PARAMS_FILE, message, advice))
    return summary


def _object_names(workspace: Workspace, state: FolderState) -> set[str]:
    """Return the names of a folder's objects, whether they are recorded or only declared."""
    op = workspace.ops[state.folder.op_path]
    names = {instance.name for instance in op.instances_for(state.folder.target)}
    if state.lock:
        names.update(name.removesuffix(".hsaco") for name in state.lock.objects)
    return names


def lint_folders(
    workspace: Workspace,
    states: Sequence[FolderState],
    jobs: int | None,
    progress: Progress,
    filters: Filters = EVERYTHING,
    runner: Runner = IN_THIS_PROCESS,
) -> LintSummary:
    """Check the intact objects of some inspected folders, whose names the filters select."""
    if not filters.names:
        fetch_bundles((one.request() for one in subjects_of(workspace, state)) for state in states)
    subjects = []
    for state in states:
        for subject in subjects_of(workspace, state):
            name = subject.built.name
            if name in state.data.sound and filters.includes_name(name.removesuffix(".hsaco")):
                subjects.append(subject)

    # Objects of one target share most of their instructions, which are decoded only once.
    subjects.sort(key=lambda subject: subject.folder.target)
    tally = Tally(len(subjects), progress)
    for subject, result in runner.run(Lint(), workspace, subjects, jobs):
        if isinstance(result, Finding):
            tally.add_unchecked(subject, result)
        else:
            tally.add(subject, result)
    summary = tally.finish()
    summary.findings += _find_unused_acceptances(workspace, states, subjects, tally.used)
    return summary


def subjects_of(workspace: Workspace, state: FolderState) -> Iterator[Subject]:
    """Yield each object that an inspected folder's lock records."""
    acceptances = workspace.ops[state.folder.op_path].lint_acceptances
    if state.lock:
        for built in state.lock.objects.values():
            yield Subject(state.folder, built, state.lock, acceptances)


def _find_unused_acceptances(
    workspace: Workspace,
    states: Sequence[FolderState],
    subjects: Iterable[Subject],
    used: set[Acceptance],
) -> Iterator[Finding]:
    """Yield a warning for each acceptance that matched nothing, if all of its op was checked."""
    checked = {(subject.folder, subject.built.name) for subject in subjects}
    complete = set()
    for state in states:
        if state.lock and all((state.folder, name) in checked for name in state.lock.objects):
            complete.add(state.folder)
    for op in workspace.ops.values():
        if all(Folder(op.path, target) in complete for target in op.targets):
            for acceptance in op.lint_acceptances:
                if acceptance not in used:
                    message = f"accepts {acceptance.rule}, but no finding matches this entry"
                    advice = Advice("remove the entry, or correct it from `krepro lint --json`")
                    yield warning(Code.LINT_ACCEPTANCE_UNUSED, acceptance.place, message, advice)


class Tally:
    """A collector that adds each recorded object's result to a summary, and reports the progress."""

    def __init__(self, total: int, progress: Progress) -> None:
        self.used: set[Acceptance] = set()
        self._summary = LintSummary()
        self._total = total
        self._progress = progress

    def add(self, subject: Subject, result: Result, shipment: Shipment | None = None) -> None:
        """Count an object, and collect its findings. `shipment` says where in history it is."""
        summary = self._summary
        event = summary.count(result)
        has_failed = False
        for violation in result.violations:
            finding = _finding_in(subject, violation, shipment)
            matching = [one for one in subject.acceptances if _accepts(one, subject, violation)]
            self.used.update(matching)
            if matching:
                summary.accepted.append(Accepted(finding, matching[0].reason))
            else:
                summary.findings.append(finding)
                has_failed |= finding.severity is Severity.ERROR
        self._progress(Step(summary.objects, self._total, event, subject.path, has_failed))

    def add_unchecked(self, subject: Subject, error: Finding) -> None:
        """Count an object that has no result. No op can accept that."""
        self._summary.not_checked += 1
        self._summary.findings.append(error)
        self._progress(Step(self._summary.objects, self._total, "not checked", subject.path, True))

    def finish(self) -> LintSummary:
        """Return the summary, with its findings sorted by their paths."""
        summary = self._summary
        summary.findings = sorted(dict.fromkeys(summary.findings), key=lambda finding: finding.path)
        summary.accepted = sorted(dict.fromkeys(summary.accepted), key=lambda one: one.finding.path)
        return summary


def _finding_in(subject: Subject, violation: Violation, shipment: Shipment | None) -> Finding:
    """Return a recorded object's finding, which is a warning if the workspace cannot change its code."""
    if violation.rule == "target":  # This is the same for all objects of the folder.
        finding = finding_for(violation._replace(variant=None), subject.folder.path)
    else:
        finding = finding_for(violation, subject.path)
        assert finding.site is not None
        finding = replace(finding, site=replace(finding.site, shipment=shipment))
    if subject.lock.has_source_of(subject.built):
        return finding
    return replace(finding, severity=Severity.WARNING)


def _accepts(acceptance: Acceptance, subject: Subject, violation: Violation) -> bool:
    if acceptance.rule not in (violation.rule, violation.kind):
        return False
    if acceptance.address is not None:
        is_there = violation.place is not None and violation.place.address == acceptance.address
        if not is_there or violation.stands_for_more:
            return False
    return acceptance.covers(subject.folder.target, subject.built.name, violation.kernel)
