"""Hand the outcomes that a run's jobs have saved to the command that gives the verdict."""

import pickle
from collections.abc import Iterator, Sequence

from krepro.cluster.batches import Assignment, Outcomes, assignments_file, outcomes_file
from krepro.errors import CheckFailedError, KreproError
from krepro.model.finding import Code, Finding
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.regen.run_folder import Run
from krepro.workspace.object_check import IN_THIS_PROCESS, ObjectCheck, Outcome, Runner, Subject


def runner_for(run: Run, command: str) -> Runner:
    """Return the runner that takes a command's outcomes from its batches, if it has any."""
    if not (run.folder / assignments_file(command)).exists():
        return IN_THIS_PROCESS
    return _Collector(run, command)


class _Collector(Runner):
    """A runner that takes each object's outcome from the batch to which the object was assigned.

    The command selects its objects afresh, so the batches cannot make it leave one out. An object
    that is in no batch, such as a cached one, is checked in this process.
    """

    def __init__(self, run: Run, command: str) -> None:
        self._run = run
        self._command = command
        self._assignments: list[Assignment] = run.load(assignments_file(command))

    def run(
        self,
        check: ObjectCheck[Subject, Outcome],
        workspace: Workspace,
        subjects: Sequence[Subject],
        jobs: int | None,
    ) -> Iterator[tuple[Subject, Outcome | Finding]]:
        remaining = {subject.path: subject for subject in subjects}
        for number, assignment in enumerate(self._assignments):
            if assignment.check == check.name:
                assigned = [remaining.pop(path) for path in assignment.paths if path in remaining]
                yield from self._collect(check, workspace, number, assigned)
        if remaining:
            yield from check.run(workspace, list(remaining.values()), jobs)

    def _collect(
        self,
        check: ObjectCheck[Subject, Outcome],
        workspace: Workspace,
        number: int,
        subjects: list[Subject],
    ) -> Iterator[tuple[Subject, Outcome | Finding]]:
        """Yield the outcome of each of a batch's objects, if it is there and still holds."""
        outcomes = self._load(number, check.name)
        if outcomes.error and subjects:
            message, exit_code = outcomes.error
            is_a_fault = exit_code == CheckFailedError.exit_code
            raise CheckFailedError(message) if is_a_fault else KreproError(message)
        for subject in subjects:
            checked = outcomes.by_path.get(subject.path)
            if checked is None:
                cause = "left no outcome for it"
            elif checked.key != check.key(subject):
                cause = "checked other bytes, or had other settings"
            elif not check.adopt(workspace, subject, checked.outcome):
                cause = "read a file that has changed since"
            else:
                yield subject, checked.outcome
                continue
            message = f"was not checked by {check.name}: the job of batch {number} {cause}"
            advice = Advice(f"run `snakemake {self._command}` again, and change no file meanwhile")
            yield subject, Finding(Code.BATCH_NOT_CHECKED, subject.path, message, advice)

    def _load(self, number: int, check_name: str) -> Outcomes:
        """Return a batch's outcomes, which are none if its file is missing or not what it should be."""
        try:
            outcomes = self._run.load(outcomes_file(self._command, number))
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):
            # A node that loses power can leave a renamed file without its content.
            outcomes = None
        is_right = isinstance(outcomes, Outcomes) and outcomes.check == check_name
        return outcomes if is_right else Outcomes(check_name)
