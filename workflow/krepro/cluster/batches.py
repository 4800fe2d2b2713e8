"""Pass a command's batches and their outcomes through the run's folder, and check one batch.

Nodes need not share a cache, so nothing travels through one. A batch's outcomes are one file that
is written whole. A job that dies therefore leaves nothing, and one that runs twice replaces it.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from krepro.errors import KreproError
from krepro.model.progress import Step
from krepro.model.workspace import Workspace
from krepro.regen.run_folder import Run
from krepro.toolchain.batches import estimate_compile_cost
from krepro.workspace.object_check import ObjectCheck, Subject


@dataclass(frozen=True)
class Batch:
    """Some objects for one job to put through one check."""

    check: ObjectCheck[Any, Any]
    subjects: Sequence[Any]

    @functools.cached_property
    def cost(self) -> float:
        """The estimated cost of the whole batch."""
        return sum(cost_of(self.check, subject) for subject in self.subjects)


class Assignment(NamedTuple):
    """What a batch holds, in a form that is quick to load."""

    check: str
    paths: list[str]


class Checked(NamedTuple):
    """An object's outcome, with the key of what the job really checked."""

    key: str
    outcome: Any


@dataclass
class Outcomes:
    """What the job of a batch has found."""

    check: str
    by_path: dict[str, Checked] = field(default_factory=dict)
    # The message and exit code of an error that ended the check, such as a changed toolchain.
    error: tuple[str, int] | None = None


def cost_of(check: ObjectCheck[Subject, Any], subject: Subject) -> float:
    """Estimate the cost of checking an object, in the unit of the cost of compiles."""
    return check.relative_cost * estimate_compile_cost(subject.built.size)


# The files of a command in a run's folder. `checks.smk` declares those of the outcomes as outputs.


def batches_file(command: str) -> str:
    """Return the name of the file that holds all of a command's batches."""
    return f"{command}/batches"


def outcomes_file(command: str, number: int) -> str:
    """Return the name of the file that holds the outcomes of one batch."""
    return f"{command}/outcomes-{number}"


def assignments_file(command: str) -> str:
    """Return the name of the file that holds an `Assignment` for each batch."""
    return f"{command}/assignments"


def save_batches(run: Run, command: str, batches: list[Batch]) -> None:
    """Save a command's batches in the folder of a run that has begun, for its jobs to load."""
    run.save(batches_file(command), batches)
    assignments = [
        Assignment(batch.check.name, [subject.path for subject in batch.subjects])
        for batch in batches
    ]
    run.save(assignments_file(command), assignments)


def check_batch(
    run: Run, workspace: Workspace, command: str, number: int, jobs: int | None
) -> Iterator[Step]:
    """Check one batch and save its outcomes, yielding the progress after each object.

    A fault or an error of krepro's is saved and not raised. The job then succeeds, so that
    Snakemake does not retry it, and the job of the verdict reports the cause.
    """
    batches: list[Batch] = run.load(batches_file(command))
    total = sum(len(batch.subjects) for batch in batches)
    check, subjects = batches[number].check, batches[number].subjects
    outcomes = Outcomes(check.name)
    finished = run.finished_objects(command)
    try:
        for subject, outcome in check.run(workspace, subjects, jobs):
            outcomes.by_path[subject.path] = Checked(check.key(subject), outcome)
            has_failed = check.has_failed(subject, outcome)
            label = f"{subject.path} ({check.name})"
            done = finished.add(label, cost_of(check, subject), has_failed=has_failed)
            yield Step(done, total, "FAILED" if has_failed else "checked", label, has_failed)
    except KreproError as error:
        outcomes.error = (str(error), error.exit_code)
    run.save(outcomes_file(command, number), outcomes)
