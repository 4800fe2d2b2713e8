"""Compile rows, and accept only the outcomes that a build from scratch would give again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from krepro.common.responses import Compiled, Failed, Skipped
from krepro.toolchain.client import Task, Worker
from krepro.toolchain.setup import require_libraries

_ALLOW_UNOBSERVED = "KREPRO_ALLOW_UNOBSERVED"

Outcome = Compiled | Skipped | Failed


def compile_verified(worker: Worker, tasks: Sequence[Task]) -> Iterator[tuple[Task, Outcome]]:
    """Compile the tasks, and yield each task with its outcome.

    A compile that could not be observed fails, unless the user allows that. An error is raised if
    a compile used a part of the toolchain that has changed.
    """
    awaiting_library_check = []
    for task, outcome in _compile_with_recheck(worker, tasks):
        if not isinstance(outcome, Failed):
            task.setup.toolchain.require_packages(outcome.observation.packages)
            if outcome.observation.gap and os.environ.get(_ALLOW_UNOBSERVED) != "1":
                outcome = _unobserved_failure(outcome)
        if task.setup.libraries:
            awaiting_library_check.append((task, outcome))
        else:
            yield task, outcome
    # Libraries are hashed before the compiles, and may have been edited while the compiles ran.
    require_libraries(task.setup for task, _ in awaiting_library_check)
    yield from awaiting_library_check


def _compile_with_recheck(worker: Worker, tasks: Sequence[Task]) -> Iterator[tuple[Task, Outcome]]:
    """Compile each row, and compile it again if it left a new file in the workspace."""
    first_outcomes: dict[Task, Compiled | Skipped] = {}
    for task, outcome in worker.compile(tasks):
        if isinstance(outcome, Failed) or not outcome.observation.left_behind:
            yield task, outcome
        else:
            first_outcomes[task] = outcome
    for task, outcome in worker.compile(list(first_outcomes)):
        yield task, _check_second_outcome(first_outcomes[task], outcome)


def _check_second_outcome(first: Compiled | Skipped, second: Outcome) -> Outcome:
    """Return a row's second outcome, or a failure if the files that it creates make it unstable."""
    if isinstance(second, Failed):
        return second
    observation = second.observation
    created = first.observation.left_behind
    if observation.left_behind:
        return Failed(
            "each compile leaves something new in the workspace, such as "
            f"{observation.left_behind[0]}; write it under $TMPDIR instead"
        )
    has_same_inputs = first.observation.inputs == observation.inputs
    if has_same_inputs and _comparable_result(first) != _comparable_result(second):
        return Failed(
            f"the result depends on whether {created[0]} exists, which the compile itself makes; "
            "write it under $TMPDIR instead"
        )
    input_paths = {entry.path for entry in observation.inputs}
    warnings = list(observation.warnings)
    for path in sorted(input_paths.intersection(created)):
        warnings.append(f"made its own input {path}; commit it")
    return replace(second, observation=replace(observation, warnings=tuple(warnings)))


def _comparable_result(outcome: Compiled | Skipped) -> object:
    """Return the parts of an outcome that two compiles of one row must agree on."""
    if isinstance(outcome, Skipped):
        return outcome.reason
    return outcome.code, outcome.spec, outcome.launches


def _unobserved_failure(outcome: Compiled | Skipped) -> Failed:
    return Failed(
        f"{outcome.observation.warnings[-1]}, so a change to an input could go unnoticed. Compile on a "
        f"system that allows observing, or accept that risk with `export {_ALLOW_UNOBSERVED}=1`"
    )
