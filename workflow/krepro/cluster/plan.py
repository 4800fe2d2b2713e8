"""Find the objects that a command would check, and split them into batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from krepro.audit.rebuilds import check_reproducible, sample_objects
from krepro.audit.scope import Sample
from krepro.cluster.batches import Batch, cost_of
from krepro.lint.recorded import lint_folders, lint_workspace
from krepro.model.filters import Filters
from krepro.model.finding import Finding, errors_in
from krepro.model.progress import ignore_progress
from krepro.model.workspace import Workspace
from krepro.numerics.check import check_before_publishing, check_on_cpu
from krepro.numerics.subjects import select_subjects
from krepro.remote.publish import check_before_upload
from krepro.remote.verify_blobs import Remotes
from krepro.toolchain.batches import TYPICAL_COST, split_into_batches
from krepro.workspace import locking
from krepro.workspace.folder_state import inspect_folder
from krepro.workspace.object_check import ObjectCheck, Outcome, Runner, Subject
from krepro.workspace.selection import select

# A job takes some seconds to start, and longer to be scheduled and seen to end.
_LEAST_COST_OF_A_JOB = 16 * TYPICAL_COST
_LEAST_COST_TO_SPREAD = 4 * _LEAST_COST_OF_A_JOB


@dataclass(frozen=True)
class Request:
    """A command of krepro whose checks may be spread, with the options that select its objects."""

    command: str
    filters: Filters
    sample: Sample | None = None  # only for `audit`
    is_dry: bool = False  # whether the batches are only to be shown, so that no remote is asked


def plan_batches(
    workspace: Workspace, request: Request, cores: int, *, spreads_little_work: bool = False
) -> list[Batch]:
    """Return the batches for `cores` cores in the order in which they should start.

    The command itself checks any object that is in no batch. So there is no batch if the work is
    too little to be worth a job, unless `spreads_little_work` is set.
    """
    planner = _Planner()
    with locking.shared_lock(workspace.root):
        _COMMANDS[request.command](workspace, request, planner)
    if not spreads_little_work and sum(work.cost for work in planner.work) < _LEAST_COST_TO_SPREAD:
        return []
    batches = []
    for work in planner.work:
        costs = [cost_of(work.check, subject) for subject in work.subjects]
        useful_cores = min(cores, math.ceil(work.cost / _LEAST_COST_OF_A_JOB))
        for subjects in split_into_batches(work.subjects, costs, useful_cores):
            batches.append(Batch(work.check, subjects))
    return sorted(batches, key=lambda batch: batch.cost, reverse=True)


class _Planner(Runner):
    """A runner that checks nothing, and notes which objects it was asked for."""

    def __init__(self) -> None:
        self.work: list[Batch] = []  # one for each check, with all of its uncached objects

    def run(
        self,
        check: ObjectCheck[Subject, Outcome],
        workspace: Workspace,
        subjects: Sequence[Subject],
        jobs: int | None,
    ) -> Iterator[tuple[Subject, Outcome | Finding]]:
        if uncached := check.uncached(workspace, subjects):
            self.work.append(Batch(check, uncached))
        return iter(())


def _plan_lint(workspace: Workspace, request: Request, planner: Runner) -> None:
    lint_workspace(workspace, request.filters, None, ignore_progress, runner=planner)


def _plan_numerics(workspace: Workspace, request: Request, planner: Runner) -> None:
    check_on_cpu(workspace, request.filters, None, ignore_progress, runner=planner)


def _plan_audit(workspace: Workspace, request: Request, planner: Runner) -> None:
    assert request.sample is not None
    folders = select(workspace, request.filters).folders
    states = [inspect_folder(workspace, folder, with_data=False) for folder in folders]
    sample = replace(request.sample, runner=planner)
    hits = sample_objects(workspace, states, sample)
    list(check_reproducible(workspace, hits, sample, ignore_progress))


def _plan_publish(workspace: Workspace, request: Request, planner: Runner) -> None:
    states = [inspect_folder(workspace, folder) for folder in request.filters.among(workspace)]
    to_push = [state for state in states if state.pointer and state.pointer.is_pushed]
    # What would stop the upload anyway gets no batch, so that the command reports it at once.
    if errors_in(check_before_upload(workspace, states)):
        return
    pointers = [state.pointer for state in to_push if state.pointer]
    if not request.is_dry and errors_in(Remotes(workspace).check_before_push(pointers)):
        return
    lint_folders(workspace, to_push, None, ignore_progress, runner=planner)
    pulled = [state.folder for state in to_push if state.data.sound]
    subjects = select_subjects(workspace, pulled, Filters())
    check_before_publishing(workspace, subjects, None, ignore_progress, runner=planner)


_COMMANDS: dict[str, Callable[[Workspace, Request, Runner], None]] = {
    "lint": _plan_lint,
    "numerics": _plan_numerics,
    "audit": _plan_audit,
    "publish": _plan_publish,
}
