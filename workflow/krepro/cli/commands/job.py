"""`krepro job`: the commands that Snakemake's rules run. They are not for direct use."""

import argparse
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Handler, Menu
from krepro.cli.output import (
    print_status,
    warn,
    warn_of_quarantined,
)
from krepro.cli.progress import print_step

if TYPE_CHECKING:
    from krepro.model.progress import Step
    from krepro.regen.record import Summary
    from krepro.regen.run_folder import Run


def register(menu: Menu) -> None:
    jobs = menu.add_submenu("job", "the steps that Snakemake's rules run", example=None)

    def add_job(name: str, handler: Handler) -> argparse.ArgumentParser:
        parser = jobs.add_internal_command(name, handler, f"the job of the rule `{name}`")
        parser.add_argument("run", help="the run's name")
        return parser

    add_job("validate", validate)
    add_job("compile", compile_batch).add_argument("batch", type=int)
    add_job("record", record)
    add_job("stages", run_stages).add_argument("--no-ops", dest="has_ops", action="store_false")
    batch = add_job("check_batch", check_batch)
    batch.add_argument("command")
    batch.add_argument("batch", type=int)
    shared_flags.add_jobs(batch, "check")
    verdict = jobs.add_internal_command("verdict", give_verdict, "the last job of a check")
    verdict.add_argument("run", help="the run's name")
    verdict.add_argument("command_line", nargs=argparse.REMAINDER)


def validate(arguments: Namespace) -> int:
    """Check the toolchain, and ask each op's predicate about the new rows."""
    from krepro.regen import steps

    run = _join_run(arguments)
    steps.validate(run, steps.load_work(run))
    return 0


def compile_batch(arguments: Namespace) -> int:
    """Compile one batch of objects into the run's folder."""
    from krepro.regen import steps

    run = _join_run(arguments)
    for step in steps.compile_batch(run, steps.load_work(run), arguments.batch):
        _print_step(step)
    return 0


def record(arguments: Namespace) -> int:
    """Record the compiled objects in their folders.

    On one machine this is usually the only job, and validates and compiles the objects too, since
    each separate job would have to start a compiler of its own.
    """
    from krepro.regen import steps

    run = _join_run(arguments)
    work = steps.load_work(run)
    if steps.is_compiled(run, work):
        summary = steps.record_results(run, work)
    else:
        summary = steps.run_steps(run, work, _print_step)
    print_summary(summary, work.started)
    return 1 if summary.failures else 0


def run_stages(arguments: Namespace) -> int:
    """Have DVC run the stages of `dvc.yaml`."""
    from krepro.stages.dvc_repro import repro

    _join_run(arguments)
    if not arguments.has_ops:
        print("There is no op yet. Add a folder with an op.yaml under flydsl/ or rocke/.")
        return 0
    dvc_module = "krepro.cli.dvc_host" if sys.platform == "linux" else "dvc"
    if repro(Path.cwd(), dvc_module, lambda line: print(line, end="", flush=True)):
        return 0
    print_status(
        "stages: FAILED, for the cause above; the shards in build/install are not to be shipped"
    )
    return 1


def check_batch(arguments: Namespace) -> int:
    """Lint, run or rebuild one batch of objects, and save the outcomes in the run's folder."""
    from krepro.cluster import batches
    from krepro.model.workspace import Workspace

    run, workspace = _join_run(arguments), Workspace(Path.cwd())
    for step in batches.check_batch(
        run, workspace, arguments.command, arguments.batch, arguments.jobs
    ):
        _print_step(step)
    return 0


def give_verdict(arguments: Namespace) -> int:
    """Run a command of krepro, which takes the outcomes of the run's batches as its own."""
    from krepro.cli.parser import build_parser
    from krepro.cluster.collect import runner_for

    command = build_parser().parse_args(arguments.command_line)
    if command.value_error:
        raise command.value_error
    command.runner = runner_for(_join_run(arguments), arguments.command_line[0])
    code: int = command.handler(command)
    return code


def print_summary(summary: "Summary", started: float) -> None:
    """Print a regeneration's failures, warnings and last line. `started` is a `time.time()`."""
    from krepro.reports import regeneration

    print_status(*regeneration.failure_lines(summary.failures))
    warn(summary.warnings)
    warn_of_quarantined(summary.quarantined)
    print_status(
        *regeneration.scope_lines(summary), regeneration.last_line(summary, time.time() - started)
    )


def _print_step(step: "Step") -> None:
    print_step(step, is_verbose=shared_flags.is_verbose_by_environment())


def _join_run(arguments: Namespace) -> "Run":
    """Return the run that this job belongs to. The job exits if that run's Snakemake dies."""
    from krepro.regen.run_folder import Run

    run = Run(Path.cwd(), arguments.run)
    run.join()
    return run
