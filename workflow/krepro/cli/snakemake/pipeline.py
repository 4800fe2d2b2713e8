"""The object through which the rules in `workflow/rules/` ask what is to be done."""

import atexit
import contextlib
import functools
import gc
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from krepro.cli import interrupts
from krepro.cli.commands.job import print_summary
from krepro.cli.failures import exit_code_of
from krepro.cli.output import print_status, warn, warn_of_quarantined
from krepro.cli.progress import poll_progress
from krepro.cli.shared_flags import JOBS_VARIABLE, VERBOSE_VARIABLE, is_verbose_by_environment
from krepro.cli.snakemake import config
from krepro.cli.snakemake.checks import BATCH_RULE, SpreadChecks
from krepro.cli.snakemake.goal import folder_at, read_goal
from krepro.cli.snakemake.internals import Workflow
from krepro.cli.snakemake.quiet import hide_redundant_messages, is_user_rule
from krepro.common.garbage import collection_paused
from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Code
from krepro.model.workspace import Workspace
from krepro.regen import steps
from krepro.regen.plan import require_covered
from krepro.regen.run_folder import LOGS, NAME, RUNS, Run, new_run_name
from krepro.regen.steps import Work
from krepro.reports import regeneration
from krepro.storage.cache import notes
from krepro.storage.cache.session import close_cache
from krepro.storage.cache.settings import NOTES_VARIABLE

_RUN_VARIABLE = "KREPRO_RUN"
# A failed compile or check is a result, and its job succeeds. So only a lost job is retried.
_RETRIES_ON_A_CLUSTER = 2
_WHY_NO_CONDA = (
    "krepro's rules have no conda environment, on purpose: they only call krepro, whose compilers "
    "come from the hashed requirements file that params.yaml names."
)

Result = TypeVar("Result")


class Pipeline:
    """One run of Snakemake. Its public methods are the input and parameter functions of the rules.

    The regeneration is planned only when a rule first asks, since each job on a cluster loads the
    Snakefile too.
    """

    run_pattern = NAME
    target_pattern = "|".join(TARGETS)

    def __init__(self, workflow: Any) -> None:
        gc.freeze()  # Snakemake's imports leave enough objects to make each collection slow
        interrupts.exit_on_ctrl_c()
        atexit.register(interrupts.exit_if_interrupted)  # registered first, so that it runs last
        self._workflow = Workflow(workflow)
        self._users_onstart = self._workflow.onstart
        self._work: Work | None = None
        self._is_announced = False

        # A job that Snakemake runs by starting itself again belongs to the same run.
        if self._workflow.is_main_process or _RUN_VARIABLE not in os.environ:
            os.environ[_RUN_VARIABLE] = new_run_name()
        self.name = os.environ[_RUN_VARIABLE]
        self.run = f"{RUNS}/{self.name}"
        self.logs = f"{LOGS}/{self.name}"
        self._recorded_marker = f"{self.run}/{steps.RECORDED}"
        self._checks = SpreadChecks(self._workflow, self.name)
        self._spread_commands: set[str] = set()

        # The jobs leave their warning about the shared cache here, so that it is printed once.
        cache_notes = Path(self.logs).absolute()
        os.environ[NOTES_VARIABLE] = str(cache_notes)
        if self._workflow.is_main_process:
            atexit.register(lambda: warn(close_cache() + notes.read_warning(cache_notes)))

        _set_environment_of_jobs(self._workflow)
        hide_redundant_messages(self._workflow)
        if "--lint" in sys.argv:
            print_status(_WHY_NO_CONDA)

    def regenerated(self, wildcards: object) -> list[str]:
        """Return all pointers, as the input of a user's rule that needs every folder current."""
        folders = _or_exit(lambda: Workspace(Path.cwd()).folders())
        return [folder.pointer for folder in folders] + self.recorded(wildcards)

    def recorded(self, _wildcards: object) -> list[str]:
        """Return the output of the rule `record`, or nothing if every folder is current."""
        if not self._workflow.is_main_process:
            return [self._recorded_marker] if os.path.exists(self._recorded_marker) else []
        work = self._planned_work()
        if not self._is_announced:
            self._is_announced = True
            _or_exit(lambda: self._announce_and_begin(work))
        return [self._recorded_marker] if work.plan.has_work else []

    def regenerated_folder(self, wildcards: Any) -> list[str]:
        """Return the input of the rule whose output is one folder's pointer."""
        if not self._workflow.is_main_process:
            return []
        folder = _or_exit(lambda: folder_at(f"{wildcards.op}/{wildcards.target}"))
        work = self._planned_work()
        is_ours = folder in work.workspace.folders() or os.path.exists(folder.lock)
        is_deleting_outputs = any(word.startswith("--delete-a") for word in sys.argv)
        if is_deleting_outputs or not is_ours:
            # No rule makes this input, so Snakemake treats the pointer as a source file.
            return [f"{self.run}/never"]
        _or_exit(lambda: require_covered(work.workspace, work.goal.filters, folder))
        is_stale = any(plan.folder == folder for plan in work.plan.folders)
        return self.recorded(wildcards) if is_stale or work.goal.selects_only_named else []

    def batches(self, _wildcards: object) -> list[str]:
        """Return the outputs of the `compile` jobs, or nothing if `record` compiles by itself."""
        if self._work is None or self._fits_in_one_job:
            return []
        numbers = range(len(self._work.batches))
        return [f"{self.run}/{steps.batch_file(number)}" for number in numbers]

    def threads_to_record(self, _wildcards: object) -> int:
        """Return the cores that the rule `record` needs: one for each worker that it runs."""
        if not self._fits_in_one_job:
            return 1
        return self._planned_work().threads

    def offers_rule(self, name: str) -> bool:
        """Return whether to declare a rule that gives way to any rule of the user's with its name."""
        self._workflow.let_be_replaced(name)
        return not self._workflow.has_rule(name)

    def checked(self, command: str) -> Callable[[object], list[str]]:
        """Return the input function of a command's verdict: the regeneration, and any batches."""

        def inputs(wildcards: object) -> list[str]:
            # `localrule: True` goes by name, and would hold for a user's rule that replaces ours.
            self._workflow.make_local(command)
            recorded = self.recorded(wildcards)
            if not (self._workflow.is_main_process and self._checks.are_wanted):
                return recorded
            self._spread_commands.add(command)
            if recorded:
                self._workflow.await_checkpoint("plan_checks", run=self.name)
            workspace = None if recorded else self._planned_work().workspace
            files = _or_exit(lambda: self._checks.outcome_files(command, workspace))
            return recorded + [f"{self.run}/{file}" for file in files]

        return inputs

    def planned_batches(self, wildcards: Any) -> list[str]:
        """Return the file that a job of `check_batch` must wait for, if its file system lags."""
        from krepro.cluster.batches import batches_file

        if self._workflow.is_dry:
            return []
        return [f"{RUNS}/{wildcards.run}/{batches_file(wildcards.command)}"]

    def packed_if_asked_for(self, _wildcards: object) -> list[str]:
        """Return the output of the rule `stages` if this run packs, so that the audit comes after."""
        is_asked_for = self._workflow.targets().rules & {"all", "stages"}
        return [f"{self.run}/packed"] if is_asked_for else []

    def stage_flags(self, _wildcards: object) -> str:
        """Return the flags of `krepro job stages`."""
        return "" if self._work is None or self._work.workspace.ops else "--no-ops"

    def filter_flags(self, _wildcards: object) -> str:
        """Return the config's `ops` and `targets` as flags of `krepro`."""
        filters = config.read_filters(self._workflow)
        flags = [f"--ops={name}" for name in filters.ops]
        flags += [f"--targets={name}" for name in filters.targets]
        return shlex.join(flags)

    def whole_folder_flags(self, participle: str) -> Callable[[object], str]:
        """Return `filter_flags` for a command that works on whole folders, and refuses `names`."""

        def flags(wildcards: object) -> str:
            _or_exit(lambda: config.refuse_names(self._workflow, participle))
            return self.filter_flags(wildcards)

        return flags

    def rebuild_flags(self, _wildcards: object) -> str:
        """Return the config's `rebuild`, `seed` and `repeat` as flags of `krepro audit`."""
        size, seed, rounds = _or_exit(lambda: config.read_rebuilds(self._workflow))
        return f"--rebuild={size or 'all'} --seed={seed} --repeat={rounds}"

    def name_flags(self, _wildcards: object) -> str:
        """Return the config's `names` as flags of `krepro`."""
        return shlex.join(f"--names={name}" for name in config.read_filters(self._workflow).names)

    def on_start(self, log: object) -> None:
        """Set up signals and the progress bar before the first job, and run the user's `onstart`."""
        # Snakemake's own handler of SIGTERM can hang. Dying at once is safe, and the jobs follow.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        interrupts.raise_on_ctrl_c()
        self._users_onstart(log)

        work = self._work
        if work is None or not self._is_announced:
            return
        if self._workflow.is_dry or is_verbose_by_environment():
            return
        progress_bars = contextlib.ExitStack()
        atexit.register(progress_bars.close)
        if work.batches:
            poll = functools.partial(steps.measure_progress, Run(Path.cwd(), self.name), work)
            progress_bars.enter_context(poll_progress("regen", poll))
        for command in self._spread_commands:
            progress_bars.enter_context(self._checks.show_progress(command))

    @property
    def _fits_in_one_job(self) -> bool:
        """Whether the job `record` also validates and compiles."""
        return self._work is not None and self._work.fits_in_one_job

    def _planned_work(self) -> Work:
        if self._work is None:
            with collection_paused():
                self._work = _or_exit(self._plan)
                gc.freeze()  # The plan lasts as long as this process.
        return self._work

    def _plan(self) -> Work:
        workflow = self._workflow
        warn(config.validate_keys(workflow))
        needs_jobs = (
            workflow.is_dry or not workflow.is_local or workflow.has_settings_for_single_jobs
        )
        work = steps.plan_work(
            Path.cwd(),
            read_goal(workflow),
            cores=workflow.usable_cores,
            is_dry=workflow.is_dry,
            needs_jobs=needs_jobs,
        )
        warn_of_quarantined(work.quarantined)
        # Snakemake would skip these below a user's rule whose output already exists.
        workflow.force(("record", "stages"))
        if not workflow.is_local:
            workflow.set_default_retries(("compile", BATCH_RULE), _RETRIES_ON_A_CLUSTER)
        workflow.wrap_onsuccess(
            before=lambda: self._require_still_current(work), after=workflow.cancel_scheduler_timers
        )
        return work

    def _require_still_current(self, work: Work) -> None:
        """Fail if a user's rule has changed a source, since the plan is older than every job."""
        if any(is_user_rule(self._workflow, rule) for rule in self._workflow.finished_rules()):
            _or_exit(lambda: steps.require_current(work))

    def _announce_and_begin(self, work: Work) -> None:
        """Print the plan, and save it for the jobs. If there is no work, print the summary."""
        # Someone who has edited a toolchain expects work, and must learn why there is none.
        expects_work = any(reason.code is Code.TOOLCHAIN_NOT_LOCKED for reason in work.plan.reasons)
        if work.plan.has_work or expects_work or self._workflow.is_dry:
            print_status(*regeneration.plan_lines(work.plan))
        if self._workflow.is_dry:
            return
        run = Run(Path.cwd(), self.name)
        run.begin()
        atexit.register(run.end)
        if work.plan.has_work:
            with collection_paused():
                steps.save_work(run, work)
        else:
            print_summary(steps.run_to_completion(work), work.started)


def _set_environment_of_jobs(workflow: Workflow) -> None:
    """Pass Snakemake's settings on to every `krepro` that a rule or a DVC stage runs."""
    # The jobs must find this installation, whether or not it is activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ["DVC_NO_ANALYTICS"] = "1"
    if workflow.cores:
        os.environ[JOBS_VARIABLE] = str(workflow.cores)
    if workflow.is_verbose:
        os.environ[VERBOSE_VARIABLE] = "1"


def _or_exit(action: Callable[[], Result]) -> Result:
    """Return an action's result, or print its error and exit the process.

    It cannot raise, since Snakemake would wrap any exception in a traceback, even SystemExit.
    """
    results = []

    def attempt() -> int:
        results.append(action())
        return 0

    code = exit_code_of(attempt)
    if code:
        os._exit(code)
    return results[0]
