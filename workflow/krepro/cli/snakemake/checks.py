"""The side of the rules in `checks.smk`: which batches a command waits for, and their progress."""

import contextlib
import functools
from pathlib import Path

from krepro.cli.output import print_status
from krepro.cli.progress import poll_progress
from krepro.cli.snakemake import config
from krepro.cli.snakemake.internals import Workflow
from krepro.errors import KreproError
from krepro.model.progress import ProgressSnapshot
from krepro.model.workspace import Workspace
from krepro.regen.run_folder import Run
from krepro.reports.wording import plural

BATCH_RULE = "check_batch"


class SpreadChecks:
    """The batches of the commands that one run of Snakemake is asked for."""

    def __init__(self, workflow: Workflow, run_name: str) -> None:
        self._workflow = workflow
        self._run = Run(Path.cwd(), run_name)
        self._outcome_files: dict[str, list[str]] = {}  # by command
        self._totals: dict[str, tuple[int, float]] = {}  # each command's objects and their cost

    @property
    def are_wanted(self) -> bool:
        """Whether checks go into jobs of their own. One machine's cores need no jobs to be used."""
        return self._workflow.is_for_a_cluster or self._workflow.has_settings_for(BATCH_RULE)

    def outcome_files(self, command: str, workspace: Workspace | None) -> list[str]:
        """Return the files that a command's batches leave in the run's folder, planning them once.

        `workspace` saves reading the ops again, if nothing has changed since it was read.
        """
        if command not in self._outcome_files:
            self._outcome_files[command] = self._plan(command, workspace or Workspace(Path.cwd()))
        return self._outcome_files[command]

    def show_progress(self, command: str) -> contextlib.AbstractContextManager[None]:
        """Return a context that shows the progress of a command's batches, once there are any."""
        return poll_progress(command, functools.partial(self._measure_progress, command))

    def _measure_progress(self, command: str) -> ProgressSnapshot | None:
        if command not in self._totals:
            return None
        return self._run.finished_objects(command).measure(*self._totals[command])

    def _plan(self, command: str, workspace: Workspace) -> list[str]:
        from krepro.audit.scope import Sample
        from krepro.cluster.batches import outcomes_file, save_batches
        from krepro.cluster.plan import Request, plan_batches

        workflow = self._workflow
        sample = Sample(*config.read_rebuilds(workflow)) if command == "audit" else None
        request = Request(command, config.read_filters(workflow), sample, workflow.is_dry)
        cores = workflow.cluster_jobs if workflow.is_for_a_cluster else workflow.cores
        is_asked_for = workflow.has_settings_for(BATCH_RULE)
        try:
            batches = plan_batches(workspace, request, cores or 1, spreads_little_work=is_asked_for)
        except KreproError:
            return []  # The command meets the same error in its own job, and logs it there.
        if not batches:
            return []
        count = sum(len(batch.subjects) for batch in batches)
        print_status(f"{command}: {plural(count, 'check')} in {plural(len(batches), 'job')}")
        if not workflow.is_dry:
            save_batches(self._run, command, batches)
            self._totals[command] = (count, sum(batch.cost for batch in batches))
        return [outcomes_file(command, number) for number in range(len(batches))]
