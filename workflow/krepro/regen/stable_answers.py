"""Compile rows, and pass on only those answers that a cold build would give again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from krepro.common.answers import Compiled, Failed, Skipped
from krepro.toolchain.client import Task, Worker
from krepro.toolchain.setup import require_libraries

ALLOW_UNOBSERVED = "KREPRO_ALLOW_UNOBSERVED"

Answer = Compiled | Skipped | Failed


def verified_answers(worker: Worker, tasks: Sequence[Task]) -> Iterator[tuple[Task, Answer]]:
    """Yield each task's answer. Raises if a part of the toolchain that it used has changed."""
    held_back = []
    for task, answer in _settled_answers(worker, tasks):
        if not isinstance(answer, Failed):
            task.setup.toolchain.require_packages(answer.observation.packages)
            if answer.observation.gap and os.environ.get(ALLOW_UNOBSERVED) != "1":
                answer = _unobserved(answer)
        if task.setup.libraries:
            held_back.append((task, answer))
        else:
            yield task, answer
    # A library is hashed before the compiles, and may have been edited while they ran.
    require_libraries(task.setup for task, _ in held_back)
    yield from held_back


def _settled_answers(worker: Worker, tasks: Sequence[Task]) -> Iterator[tuple[Task, Answer]]:
    """Compile a row twice if the first compile leaves something new in the workspace."""
    first_answers: dict[Task, Compiled | Skipped] = {}
    for task, answer in worker.compile(tasks):
        if isinstance(answer, Failed) or not answer.observation.left_behind:
            yield task, answer
        else:
            first_answers[task] = answer
    for task, answer in worker.compile(list(first_answers)):
        yield task, _second_answer(first_answers[task], answer)


def _second_answer(first: Compiled | Skipped, second: Answer) -> Answer:
    if isinstance(second, Failed):
        return second
    seen = second.observation
    left = first.observation.left_behind
    if seen.left_behind:
        return Failed(
            f"each compile leaves something new in the workspace, such as {seen.left_behind[0]}; "
            "write it under $TMPDIR instead"
        )
    own_inputs = sorted({each.path for each in seen.inputs}.intersection(left))
    if _result_of(first) != _result_of(second) and first.observation.inputs == seen.inputs:
        return Failed(
            f"the result depends on whether {left[0]} exists, which the compile itself makes; "
            "write it under $TMPDIR instead"
        )
    warnings = [*seen.warnings, *(f"made its own input {path}; commit it" for path in own_inputs)]
    return replace(second, observation=replace(seen, warnings=tuple(warnings)))


def _result_of(answer: Compiled | Skipped) -> object:
    return (
        answer.reason
        if isinstance(answer, Skipped)
        else (answer.code, answer.spec, answer.launches)
    )


def _unobserved(answer: Compiled | Skipped) -> Failed:
    return Failed(
        f"{answer.observation.warnings[-1]}, so a change to an input could go unnoticed. Compile on a "
        f"system that allows observing, or accept that risk with `export {ALLOW_UNOBSERVED}=1`"
    )
