"""Check the objects, push them, read every blob back, and replace those that are lost or corrupt."""

import functools
from dataclasses import dataclass, field, replace

from krepro.history.uncommitted import untracked_inputs, untracked_records
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.progress import Progress, Step, unwatched
from krepro.model.workspace import Workspace
from krepro.numerics.check import check_before_publishing
from krepro.numerics.subjects import subjects_in
from krepro.remote.verify_blobs import Remotes
from krepro.shards.checks.from_locks import check_descriptors_of_locks
from krepro.storage import unpublished
from krepro.storage.git import Git
from krepro.workspace import locking
from krepro.workspace.checks.leftovers import leftovers
from krepro.workspace.checks.settings import require_supported_keys
from krepro.workspace.default_remote import move_out_of_the_checkout
from krepro.workspace.folder_state import FolderState, as_obstacles_to_shipping, inspect_folder
from krepro.workspace.selection import shards_with
from krepro.workspace.stored_objects import dvc_of


@dataclass(frozen=True)
class Request:
    """What to publish, and how."""

    filters: Filters
    checks_numerics: bool = True
    is_trusted: bool = False  # another commit's code may run unconfined
    jobs: int | None = None


@dataclass
class Published:
    """How many folders were checked on their remotes, and which blobs had to be replaced."""

    folders: int = 0
    passed_numerics: int = 0
    not_pushed: list[str] = field(default_factory=list)  # folders whose pointers say `push: false`
    repaired: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def publish(workspace: Workspace, request: Request, progress: Progress = unwatched) -> Published:
    """Upload nothing unless every check that needs no GPU has passed.

    A folder that was not pulled is only checked on its remote: most maintainers hold some of the data.
    """
    with locking.exclusive_lock(workspace.root):
        move_out_of_the_checkout(workspace.root, is_about_to_push=True)
    result = Published()
    with locking.shared_lock(workspace.root):
        states = [inspect_folder(workspace, folder) for folder in request.filters.among(workspace)]
        result.findings += _obstacles(workspace, states)
        if errors_in(result.findings):
            return result
        pushed = [each for each in states if each.pointer and each.pointer.is_pushed]
        result.not_pushed = [
            each.folder.path for each in states if each.pointer and not each.pointer.is_pushed
        ]
        remotes = Remotes(workspace)
        result.findings += remotes.reach(filter(None, (each.pointer for each in pushed)))
        if request.checks_numerics and not errors_in(result.findings):
            _check_numerics(workspace, pushed, request, progress, result)
        if not errors_in(result.findings):
            _upload(workspace, remotes, pushed, progress, result)
    result.findings += untracked_records(workspace, (each.folder for each in states))
    return result


def _obstacles(workspace: Workspace, states: list[FolderState]) -> list[Finding]:
    findings = list(leftovers(workspace, ()))
    for state in states:
        require_supported_keys(workspace, state.folder)
        of_the_folder = as_obstacles_to_shipping(state)
        findings += [each for each in of_the_folder if each.code is not Code.DATA_NOT_PULLED]
    if not errors_in(findings):
        locks = {state.folder: state.lock for state in states if state.lock}
        findings += untracked_inputs(workspace, locks, Severity.WARNING)
        findings += check_descriptors_of_locks(workspace, shards_with(workspace, locks))
    return findings


def _check_numerics(
    workspace: Workspace,
    states: list[FolderState],
    request: Request,
    progress: Progress,
    result: Published,
) -> None:
    at_hand = (state.folder for state in states if state.data.sound)
    folders = [folder for folder in at_hand if workspace.ops[folder.op_path].reference]
    subjects = subjects_in(workspace, folders, Filters())
    subjects = replace(subjects, findings=errors_in(subjects.findings))
    checked = check_before_publishing(workspace, subjects, request.jobs, progress)
    result.passed_numerics = checked.passed
    result.findings += checked.findings


def _upload(
    workspace: Workspace,
    remotes: Remotes,
    states: list[FolderState],
    progress: Progress,
    result: Published,
) -> None:
    at_hand = {state.pointer: state for state in states if state.pointer and state.data.sound}
    readers = {key: functools.partial(remotes.files_of, state) for key, state in at_hand.items()}
    remotes.announce(readers, Git(workspace.root).head())
    remotes.wait_for_gc(at_hand)
    if at_hand:
        dvc_of(workspace).push(state.folder.pointer for state in states if state.data.sound)
    faults = _read_back(workspace, remotes, states, progress, result)
    while remotes.wait_for_gc(at_hand):
        faults = _read_back(workspace, remotes, states, progress, result)
    result.folders = len(states)
    result.findings += faults


def _read_back(
    workspace: Workspace,
    remotes: Remotes,
    states: list[FolderState],
    progress: Progress,
    result: Published,
) -> list[Finding]:
    """Repair what can be from the folders, and return the other faults."""
    findings = []
    for done, state in enumerate(states, start=1):
        assert state.pointer is not None and state.lock is not None
        faults = list(remotes.check(state))
        if faults and state.data.sound:
            result.repaired += remotes.upload(state.folder, state.pointer, remotes.files_of(state))
            faults = list(remotes.check(state))
        if not faults:
            unpublished.release(workspace.root, state.lock.digests().values())
        findings += faults
        event = "FAILED" if faults else "read"
        progress(Step(done, len(states), event, state.folder.path, bool(faults)))
    return findings
