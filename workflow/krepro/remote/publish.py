"""Run `krepro publish`: check the objects, push them, and verify every blob on the remote."""

import functools
from dataclasses import dataclass, field, replace

from krepro.lint.recorded import lint_folders
from krepro.lint.summary import LintSummary
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.progress import Progress, Step, ignore_progress
from krepro.model.workspace import Workspace
from krepro.numerics.check import NumericsSummary, check_before_publishing
from krepro.numerics.subjects import select_subjects
from krepro.provenance.uncommitted import untracked_inputs, untracked_records
from krepro.remote.verify_blobs import Remotes
from krepro.shards.checks.from_locks import check_descriptors_from_locks
from krepro.storage import unpublished
from krepro.storage.dvc import commands as dvc_commands
from krepro.storage.git import Git
from krepro.workspace import locking
from krepro.workspace.checks.leftovers import check_leftovers
from krepro.workspace.checks.settings import require_supported_keys
from krepro.workspace.folder_state import FolderState, findings_for_shipping, inspect_folder
from krepro.workspace.object_check import IN_THIS_PROCESS, Runner
from krepro.workspace.old_folders import move_out_of_the_checkout
from krepro.workspace.selection import select_shards_of
from krepro.workspace.stored_objects import prepare_dvc_project


@dataclass(frozen=True)
class PublishOptions:
    """The options of `krepro publish`."""

    filters: Filters
    checks_lint: bool = True
    checks_numerics: bool = True
    is_trusted: bool = False  # with --rev or --from-source, the commit's code may run unconfined
    jobs: int | None = None
    runner: Runner = IN_THIS_PROCESS


@dataclass
class Published:
    """The result of `krepro publish`. The field names are JSON keys."""

    folders: int = 0  # the number of folders that were checked on their remotes
    passed_lint: int = 0  # the number of objects with no finding at all
    passed_numerics: int = 0
    not_covered: list[str] = field(default_factory=list)  # objects that a reference leaves out
    no_reference: list[str] = field(default_factory=list)  # ops that numerics could not check
    not_pushed: list[str] = field(default_factory=list)  # folders whose pointers say `push: false`
    repaired: list[str] = field(default_factory=list)  # files whose blobs were missing or corrupt
    compiled: list[str] = field(default_factory=list)  # objects that --from-source built
    uploaded: list[str] = field(default_factory=list)  # folders that --from-source uploaded
    findings: list[Finding] = field(default_factory=list)

    def add_lint(self, summary: LintSummary) -> None:
        """Add lint's outcome. A target with no rules has no check to pass, so it stops no upload."""
        self.passed_lint += summary.clean
        for finding in summary.findings:
            if finding.site and finding.site.rule == "target":
                finding = replace(finding, severity=Severity.WARNING)
            self.findings.append(finding)

    def add_numerics(self, summary: NumericsSummary) -> None:
        """Add the outcome of a numerics check."""
        self.passed_numerics += summary.passed
        self.not_covered += summary.not_covered
        self.findings += summary.findings


def publish(
    workspace: Workspace, request: PublishOptions, progress: Progress = ignore_progress
) -> Published:
    """Upload the selected folders, if every check that needs no GPU passes.

    Most maintainers have only some of the data, so a folder that was not pulled is not an error.
    It is only checked on its remote.
    """
    with locking.exclusive_lock(workspace.root):
        move_out_of_the_checkout(workspace.root, is_about_to_push=True)
    result = Published()
    with locking.shared_lock(workspace.root):
        states = [inspect_folder(workspace, folder) for folder in request.filters.among(workspace)]
        result.findings += check_before_upload(workspace, states)
        if errors_in(result.findings):
            return result
        to_push = []
        for state in states:
            if state.pointer and state.pointer.is_pushed:
                to_push.append(state)
            elif state.pointer:
                result.not_pushed.append(state.folder.path)
        remotes = Remotes(workspace)
        pointers = [state.pointer for state in to_push if state.pointer]
        result.findings += remotes.check_before_push(pointers)
        if request.checks_lint and not errors_in(result.findings):
            result.add_lint(
                lint_folders(workspace, to_push, request.jobs, progress, runner=request.runner)
            )
        if request.checks_numerics and not errors_in(result.findings):
            _check_numerics(workspace, to_push, request, progress, result)
        if not errors_in(result.findings):
            _upload(workspace, remotes, to_push, progress, result)
    result.findings += untracked_records(workspace, (state.folder for state in states))
    return result


def check_before_upload(workspace: Workspace, states: list[FolderState]) -> list[Finding]:
    """Return the findings of the checks that come before lint, numerics and the upload."""
    findings = list(check_leftovers(workspace, ()))
    for state in states:
        require_supported_keys(workspace, state.folder)
        for finding in findings_for_shipping(state):
            if finding.code is not Code.DATA_NOT_PULLED:
                findings.append(finding)
    if not errors_in(findings):
        locks = {state.folder: state.lock for state in states if state.lock}
        findings += untracked_inputs(workspace, locks, Severity.WARNING)
        findings += check_descriptors_from_locks(workspace, select_shards_of(workspace, locks))
    return findings


def _check_numerics(
    workspace: Workspace,
    states: list[FolderState],
    request: PublishOptions,
    progress: Progress,
    result: Published,
) -> None:
    """Check the pulled objects of each op that has a reference, and add the outcome to `result`."""
    pulled = [state.folder for state in states if state.data.sound]
    folders = [folder for folder in pulled if workspace.ops[folder.op_path].reference]
    result.no_reference = sorted({folder.op_path for folder in set(pulled) - set(folders)})
    subjects = select_subjects(workspace, folders, Filters())
    subjects = replace(subjects, findings=errors_in(subjects.findings))
    result.add_numerics(
        check_before_publishing(workspace, subjects, request.jobs, progress, runner=request.runner)
    )


def _upload(
    workspace: Workspace,
    remotes: Remotes,
    states: list[FolderState],
    progress: Progress,
    result: Published,
) -> None:
    """Push the pulled folders, and then verify all folders on their remotes."""
    readers = {}
    for state in states:
        if state.pointer and state.data.sound:
            readers[state.pointer] = functools.partial(remotes.read_local_files, state)
    pointers = list(readers)
    remotes.announce(readers, Git(workspace.root).head())
    remotes.wait_for_gc(pointers)
    if pointers:
        pulled = [state.folder.pointer for state in states if state.data.sound]
        dvc_commands.push(prepare_dvc_project(workspace), pulled)
    problems = _verify_and_repair(workspace, remotes, states, progress, result)
    # A `gc` that started meanwhile may have deleted blobs, so verify again after it has ended.
    while remotes.wait_for_gc(pointers):
        problems = _verify_and_repair(workspace, remotes, states, progress, result)
    result.folders = len(states)
    result.findings += problems


def _verify_and_repair(
    workspace: Workspace,
    remotes: Remotes,
    states: list[FolderState],
    progress: Progress,
    result: Published,
) -> list[Finding]:
    """Read every blob back, repair the bad ones from the local files, and return what is still bad."""
    findings = []
    for done, state in enumerate(states, start=1):
        assert state.pointer is not None and state.lock is not None
        problems = list(remotes.check(state))
        if problems and state.data.sound:
            files = remotes.read_local_files(state)
            result.repaired += remotes.upload(state.folder, state.pointer, files)
            problems = list(remotes.check(state))
        if not problems:
            unpublished.delete_copies(workspace.root, state.lock.digests().values())
        findings += problems
        event = "FAILED" if problems else "read"
        progress(Step(done, len(states), event, state.folder.path, has_failed=bool(problems)))
    return findings
