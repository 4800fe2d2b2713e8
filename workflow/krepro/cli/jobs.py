"""The commands that the rules of a regeneration run. They are not for direct use."""

import functools
import time
from argparse import Namespace
from pathlib import Path

from krepro.cli.options import is_always_verbose
from krepro.cli.output import tell, warn, warn_of_quarantined
from krepro.cli.progress import tell_step
from krepro.regen import steps
from krepro.regen.record import Summary
from krepro.regen.run_folder import Run
from krepro.reports import regeneration


def validate_job(arguments: Namespace) -> int:
    run = _joined(arguments)
    steps.validate(run, steps.work_of(run))
    return 0


def compile_job(arguments: Namespace) -> int:
    run = _joined(arguments)
    for step in steps.compile_batch(run, steps.work_of(run), arguments.batch):
        tell_step(step, is_verbose=is_always_verbose())
    return 0


def record_job(arguments: Namespace) -> int:
    """For a few objects it is the only job, as starting the others would take longer than they do."""
    run = _joined(arguments)
    work = steps.work_of(run)
    if steps.is_compiled(run, work):
        summary = steps.finish(run, work)
    else:
        summary = steps.all_steps(
            run, work, functools.partial(tell_step, is_verbose=is_always_verbose())
        )
    tell_summary(summary, work.started)
    return 1 if summary.failures else 0


def tell_summary(summary: Summary, started: float) -> None:
    tell(*regeneration.failure_lines(summary.failures))
    warn(summary.warnings)
    warn_of_quarantined(summary.quarantined)
    tell(*regeneration.scope_lines(summary), regeneration.last_line(summary, time.time() - started))


def _joined(arguments: Namespace) -> Run:
    run = Run(Path.cwd(), arguments.run)
    run.join()
    return run
