"""The commands that the rules of a regeneration run. They are not for direct use."""

import functools
import time
from argparse import Namespace
from pathlib import Path

from krepro.cli.options import is_always_verbose
from krepro.cli.output import tell, warn, warn_of_displaced
from krepro.cli.progress import tell_step
from krepro.operations.regenerate import course
from krepro.operations.regenerate.record import Summary
from krepro.operations.regenerate.run import Run
from krepro.reports import regeneration


def vet_job(arguments: Namespace) -> int:
    run = _joined(arguments)
    course.vet(run, course.work_of(run))
    return 0


def compile_job(arguments: Namespace) -> int:
    run = _joined(arguments)
    for step in course.compile_batch(run, course.work_of(run), arguments.batch):
        tell_step(step, is_verbose=is_always_verbose())
    return 0


def record_job(arguments: Namespace) -> int:
    """For a few objects it is the only job, as starting the others would take longer than they do."""
    run = _joined(arguments)
    work = course.work_of(run)
    if course.is_compiled(run, work):
        summary = course.finish(run, work)
    else:
        summary = course.all_steps(
            run, work, functools.partial(tell_step, is_verbose=is_always_verbose())
        )
    tell_summary(summary, work.started)
    return 1 if summary.failures else 0


def tell_summary(summary: Summary, started: float) -> None:
    tell(*regeneration.failure_lines(summary.failures))
    warn(summary.warnings)
    warn_of_displaced(summary.displaced)
    tell(*regeneration.scope_lines(summary), regeneration.last_line(summary, time.time() - started))


def _joined(arguments: Namespace) -> Run:
    run = Run(Path.cwd(), arguments.run)
    run.join()
    return run
