"""The object through which the rules in `workflow/rules/` ask what is to be done."""

import atexit
import contextlib
import functools
import gc
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from krepro.cli import interrupts
from krepro.cli.jobs import tell_summary
from krepro.cli.main import guarded
from krepro.cli.options import JOBS_VARIABLE, VERBOSE_VARIABLE, is_always_verbose
from krepro.cli.output import tell, warn, warn_of_quarantined
from krepro.cli.progress import watching
from krepro.cli.snakemake.goal import check_config, filters_of, folder_at, goal_of, refuse_names
from krepro.cli.snakemake.quiet import is_a_users, quieten
from krepro.formats.amdgpu import TARGETS
from krepro.model.workspace import Workspace
from krepro.regen import steps
from krepro.regen.plan import require_covered
from krepro.regen.run_folder import LOGS, NAME, RUNS, Run, new_name
from krepro.regen.steps import Work
from krepro.reports import regeneration

_RUN_VARIABLE = "KREPRO_RUN"
_FEW_OBJECTS = 32
_WHY_NO_CONDA = (
    "krepro's rules have no conda environment, on purpose: they only call krepro, whose compilers "
    "come from the hashed requirements file that params.yaml names."
)

Result = TypeVar("Result")


class Pipeline:
    """One run of Snakemake. It plans only when a rule asks, since a cluster's jobs load it too."""

    any_run = NAME
    any_target = "|".join(TARGETS)

    def __init__(self, workflow: Any) -> None:
        gc.freeze()  # Snakemake's imports leave enough objects to make each collection slow
        interrupts.end_on_ctrl_c()
        atexit.register(interrupts.exit_if_it_came)  # with its own code, after the other handlers
        self._workflow = workflow
        self._users_onstart = workflow._onstart
        self._work: Work | None = None
        self._is_announced = False
        # Snakemake starts itself again for some jobs, and those belong to the same run.
        if workflow.is_main_process or _RUN_VARIABLE not in os.environ:
            os.environ[_RUN_VARIABLE] = new_name()
        self.name = os.environ[_RUN_VARIABLE]
        self.run = f"{RUNS}/{self.name}"
        self.logs = f"{LOGS}/{self.name}"
        self._recorded = f"{self.run}/{steps.RECORDED}"

        # Rules and DVC's stages must find this installation, whether or not it is activated.
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        os.environ["DVC_NO_ANALYTICS"] = "1"
        if cores := workflow.resource_settings.cores:
            os.environ[JOBS_VARIABLE] = str(cores)
        if workflow.output_settings.verbose:
            os.environ[VERBOSE_VARIABLE] = "1"
        quieten(workflow)
        if "--lint" in sys.argv:
            tell(_WHY_NO_CONDA)

    def regenerated(self, wildcards: object) -> list[str]:
        """The input of a user's rule that needs all folders: their pointers, once they are current."""
        folders = _or_exit(lambda: Workspace(Path.cwd()).folders())
        return [folder.pointer for folder in folders] + self.recorded(wildcards)

    def recorded(self, _wildcards: object) -> list[str]:
        """The input of krepro's rules that need current folders. It is empty if all are."""
        if not self._workflow.is_main_process:
            return [self._recorded] if os.path.exists(self._recorded) else []
        work = self._planned()
        if not self._is_announced:
            self._is_announced = True
            _or_exit(lambda: self._announce(work))
        return [self._recorded] if work.plan.has_work else []

    def regenerated_folder(self, wildcards: Any) -> list[str]:
        """The input of one folder's pointer."""
        if not self._workflow.is_main_process:
            return []
        folder = _or_exit(lambda: folder_at(f"{wildcards.op}/{wildcards.target}"))
        work = self._planned()
        is_krepros = folder in work.workspace.folders() or os.path.exists(folder.lock)
        is_deleting_outputs = any(word.startswith("--delete-a") for word in sys.argv)
        if is_deleting_outputs or not is_krepros:
            # No rule makes this, so Snakemake takes the pointer for a source file.
            return [f"{self.run}/never"]
        _or_exit(lambda: require_covered(work.workspace, work.goal.filters, folder))
        is_stale = any(each.folder == folder for each in work.plan.folders)
        return self.recorded(wildcards) if is_stale or work.goal.is_only_the_named else []

    def batches(self, _wildcards: object) -> list[str]:
        count = len(self._work.batches) if self._work and not self._is_one_job else 0
        return [f"{self.run}/{steps.batch_file(number)}" for number in range(count)]

    def threads_to_record(self, _wildcards: object) -> int:
        return len(self._planned().batches) or 1 if self._is_one_job else 1

    def stage_flags(self, _wildcards: object) -> str:
        return "" if self._work is None or self._work.workspace.ops else "--no-ops"

    def filters(self, _wildcards: object) -> str:
        """`ops=` and `targets=`, as flags of `krepro`."""
        filters = filters_of(self._workflow)
        flags = [f"--ops={name}" for name in filters.ops]
        flags += [f"--targets={name}" for name in filters.targets]
        return shlex.join(flags)

    def whole_folders(self, wildcards: object) -> str:
        """The same, for a command that cannot be narrowed to some of a folder's objects."""
        _or_exit(lambda: refuse_names(self._workflow))
        return self.filters(wildcards)

    def names(self, _wildcards: object) -> str:
        """`names=`, likewise."""
        return shlex.join(f"--names={name}" for name in filters_of(self._workflow).names)

    def start(self, log: object) -> None:
        """Snakemake's own handler of SIGTERM can hang. Dying at once is safe, and the jobs follow."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupts.wait_on_ctrl_c()
        self._users_onstart(log)
        work = self._work
        if (
            work
            and work.batches
            and self._is_announced
            and not (self._is_dry or is_always_verbose())
        ):
            look = functools.partial(steps.standing, Run(Path.cwd(), self.name), work)
            watch = contextlib.ExitStack()
            watch.enter_context(watching("regen", look))
            atexit.register(watch.close)

    @property
    def _is_dry(self) -> bool:
        """Whether no job will run, as with `-n`, `--dag` or `--touch`."""
        workflow = self._workflow
        return bool(workflow.executor_plugin is None or workflow.dryrun or workflow.touch)

    @property
    def _is_one_job(self) -> bool:
        """Whether the work is small, and nobody has asked for anything of its single jobs."""
        workflow = self._workflow
        if self._work is None or self._is_dry or not workflow.local_exec:
            return False
        limits = workflow.resource_settings
        has_wishes = any(
            [
                limits.resources.keys() - {"_cores", "_nodes"},
                limits.overwrite_resources,
                limits.overwrite_threads,
                limits.max_threads,
                workflow.dag.untilrules,
                workflow.dag.omitrules,
                workflow.dag_settings.allowed_rules,
            ]
        )
        is_small = len(self._work.costs) <= _FEW_OBJECTS and len(self._work.batches) <= limits.cores
        return is_small and not has_wishes

    def _planned(self) -> Work:
        if self._work is None:
            self._work = _or_exit(self._plan)
        return self._work

    def _plan(self) -> Work:
        workflow = self._workflow
        warn(list(check_config(workflow)))
        limits = workflow.resource_settings
        cores = limits.cores if self._is_dry or workflow.local_exec else limits.nodes
        work = steps.prepare(Path.cwd(), goal_of(workflow), cores=cores or 1, is_dry=self._is_dry)
        warn_of_quarantined(work.quarantined)
        # Snakemake would skip these below a user's rule whose output exists.
        workflow.dag.forcerules.update(map(workflow.get_rule, ("record", "stages")))
        workflow._onsuccess = functools.partial(self._succeed, work, workflow._onsuccess)
        return work

    def _succeed(self, work: Work, users_onsuccess: Callable[[object], None], log: object) -> None:
        """The plan is older than every job, so it knows nothing of a source that a user's rule wrote."""
        if any(is_a_users(job.rule) for job in self._workflow.dag.finished_jobs):
            _or_exit(lambda: steps.require_current(work))
        users_onsuccess(log)
        _cancel_timers(self._workflow.scheduler)

    def _announce(self, work: Work) -> None:
        if work.plan.has_work or self._is_dry:
            tell(*regeneration.plan_lines(work.plan))
        if self._is_dry:
            return
        run = Run(Path.cwd(), self.name)
        run.begin()
        atexit.register(run.end)
        if work.plan.has_work:
            steps.hand_over(run, work)
        else:
            tell_summary(steps.complete(work), work.started)


def _cancel_timers(scheduler: object) -> None:
    """Snakemake sets one for a second after each job, and Python would wait for the last."""
    for thread in threading.enumerate():
        if (
            isinstance(thread, threading.Timer)
            and thread.function.__module__ == type(scheduler).__module__
        ):
            thread.cancel()


def _or_exit(action: Callable[[], Result]) -> Result:
    """Snakemake wraps any exception in a traceback, even SystemExit."""
    results = []

    def attempt() -> int:
        results.append(action())
        return 0

    if code := guarded(attempt):
        os._exit(code)
    return results[0]
