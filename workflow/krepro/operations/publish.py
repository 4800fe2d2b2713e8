"""Push the objects, read every blob back, and replace those that are lost or corrupt."""

from dataclasses import dataclass, field

from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.narrowing import Narrowing
from krepro.model.progress import Progress, Step, unwatched
from krepro.model.workspace import Workspace
from krepro.operations import turns
from krepro.operations.audit.committed import untracked_inputs, untracked_records
from krepro.operations.audit.remotes import Remotes
from krepro.operations.survey.folders import FolderState, survey
from krepro.operations.survey.leftovers import leftovers
from krepro.operations.survey.stored import dvc_of


@dataclass
class Published:
    """How many folders were checked on their remotes, and which blobs had to be replaced."""

    folders: int
    repaired: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def publish(
    workspace: Workspace, narrowing: Narrowing, progress: Progress = unwatched
) -> Published:
    """A folder that was not pulled is only checked: most maintainers hold some of the data."""
    with turns.reading(workspace.root):
        states = [survey(workspace, folder) for folder in narrowing.among(workspace)]
        result = Published(len(states))
        for state in states:
            result.findings += [
                each for each in state.findings if each.code is not Code.DATA_NOT_PULLED
            ]
        result.findings += leftovers(workspace, ())
        if errors_in(result.findings):
            return result
        _push_and_check(workspace, states, progress, result)
    locks = {state.folder: state.lock for state in states if state.lock}
    result.findings += untracked_inputs(workspace, locks, Severity.WARNING)
    result.findings += untracked_records(workspace, locks)
    return result


def _push_and_check(
    workspace: Workspace, states: list[FolderState], progress: Progress, result: Published
) -> None:
    remotes = Remotes(workspace)
    result.findings += remotes.reach(states)
    pointers = [state.folder.pointer for state in states if state.data.sound]
    if pointers:
        dvc_of(workspace).push(pointers)
    for done, state in enumerate(states, start=1):
        faults = list(remotes.check(state))
        if faults and state.data.sound:
            result.repaired += remotes.repair(state)
            faults = list(remotes.check(state))
        result.findings += faults
        progress(
            Step(done, len(states), "FAILED" if faults else "read", state.folder.path, bool(faults))
        )
