"""Wrap Snakemake's internals, so that no other module depends on them.

Snakemake's public interface gives a Snakefile its config, its rules and its handlers. krepro plans
from content and not from file times, so it must also know what the command line forces, whether
any job will run, and where. pyproject.toml caps Snakemake at the release that is tested, and
`make test-newest` tries the newest one.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import snakemake
from snakemake.common.configfile import load_configfile

from krepro import bundled

Handler = Callable[[object], None]  # it takes the path of Snakemake's log

RULES = bundled.ROOT / "workflow/rules"
RETRY_MESSAGE = "Trying to restart job"
OPENING_MESSAGE = "Assuming unrestricted shared filesystem"
CLOSING_MESSAGES = ("Exiting because a job execution failed", "At least one job did not complete")
_PACKAGE_FOLDER = os.path.dirname(snakemake.__file__) + os.sep


@dataclass(frozen=True)
class Targets:
    """The rules and files that Snakemake's command line asks for, and those that it forces."""

    rules: set[str]
    files: list[str]
    forced_rules: set[str]
    forced_files: list[str]


class Workflow:
    """A typed view of the `workflow` object that Snakemake gives to a Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    # How Snakemake was started

    @property
    def is_main_process(self) -> bool:
        """Whether the user started this process. Snakemake starts itself again for some jobs."""
        return bool(self._workflow.is_main_process)

    @property
    def has_executor(self) -> bool:
        """Whether the command is one that runs jobs, unlike `--dag` or `--report`."""
        return self._workflow.executor_plugin is not None

    @property
    def is_dry(self) -> bool:
        """Whether no job will run, as with `-n`, `--dag` or `--touch`."""
        return not self.has_executor or bool(self._workflow.dryrun or self._workflow.touch)

    @property
    def is_local(self) -> bool:
        """Whether jobs run on this machine, and not on a cluster."""
        return bool(self._workflow.local_exec)

    @property
    def is_for_a_cluster(self) -> bool:
        """Whether jobs run on a cluster, or would without `-n`, which hides the executor."""
        return not self.is_local or (self.is_dry and self.cluster_jobs > 0)

    @property
    def cores(self) -> int:
        """The value of `--cores`, or 0 if there is none."""
        return int(self._workflow.resource_settings.cores or 0)

    @property
    def cluster_jobs(self) -> int:
        """The value of `--jobs`, or 0 if there is none."""
        return int(self._workflow.resource_settings.nodes or 0)

    @property
    def usable_cores(self) -> int:
        """How many jobs of one core could run at a time. On one machine, both flags limit that."""
        if not self.is_local:
            return self.cluster_jobs or 1
        return min(filter(None, (self.cores, self.cluster_jobs)), default=1)

    @property
    def is_verbose(self) -> bool:
        """Whether `--verbose` is given."""
        return bool(self._workflow.output_settings.verbose)

    @property
    def prints_commands(self) -> bool:
        """Whether `--printshellcmds` is given."""
        return bool(self._workflow.output_settings.printshellcmds)

    @property
    def keeps_going(self) -> bool:
        """Whether `--keep-going` is given."""
        settings = self._workflow.execution_settings
        return bool(settings and settings.keep_going)

    @property
    def has_settings_for_single_jobs(self) -> bool:
        """Whether a flag such as `--until` or `--set-resources` refers to particular rules or jobs."""
        resources = self._workflow.resource_settings
        return bool(
            resources.resources.keys() - {"_cores", "_nodes"}
            or resources.overwrite_resources
            or resources.overwrite_threads
            or resources.max_threads
            or self._workflow.dag.untilrules
            or self._workflow.dag.omitrules
            or self._workflow.dag_settings.allowed_rules
        )

    def has_settings_for(self, rule: str) -> bool:
        """Return whether `--set-resources` or `--set-threads` names a rule."""
        resources = self._workflow.resource_settings
        return rule in resources.overwrite_resources or rule in resources.overwrite_threads

    def targets(self) -> Targets:
        """Return what the command line asks for. Snakemake must have begun to build its DAG."""
        dag = self._workflow.dag
        return Targets(
            rules={rule.name for rule in dag.targetrules},
            files=list(dag.targetfiles),
            forced_rules={rule.name for rule in dag.forcerules},
            forced_files=list(dag.forcefiles),
        )

    # Its config

    @property
    def config(self) -> Mapping[str, object]:
        """The config of all configfiles and of `--config`, merged."""
        config: Mapping[str, object] = self._workflow.config
        return config

    def keys_on_the_command_line(self) -> set[str]:
        """Return the keys of `--config`."""
        return set(map(str, self._workflow.config_settings.config))

    def keys_in_configfiles(self) -> set[str]:
        """Return the top-level keys of all configfiles."""
        keys: set[str] = set()
        for file in self._workflow.configfiles:
            keys.update(map(str, load_configfile(file)))
        return keys

    def snakefile_texts(self) -> Iterator[str]:
        """Yield the text of the Snakefile, and of each file that it includes."""
        for snakefile in self._workflow.included:
            with self._workflow.sourcecache.open(snakefile) as file:
                yield file.read()

    # Its rules and jobs

    def rules_that_produce(self, file: str) -> set[str]:
        """Return the names of the rules with an output that matches a file."""
        return {rule.name for rule in self._workflow.rules if rule.is_producer(file)}

    def has_rule(self, rule: str) -> bool:
        """Return whether a rule of this name has been declared so far."""
        return bool(self._workflow.is_rule(rule))

    def is_krepros_rule(self, rule: str) -> bool:
        """Return whether a rule is declared in one of krepro's own files."""
        return Path(str(self._workflow.get_rule(rule).snakefile)).is_relative_to(RULES)

    def let_be_replaced(self, name: str) -> None:
        """Let a later rule take the place of krepro's rule of this name, which Snakemake would refuse."""
        add_rule = self._workflow.add_rule

        def add_or_replace_rule(rule: Any, allow_overwrite: bool = False) -> Any:
            if rule.name == name and self.has_rule(name) and self.is_krepros_rule(name):
                allow_overwrite = True
            return add_rule(rule, allow_overwrite=allow_overwrite)

        self._workflow.add_rule = add_or_replace_rule

    def make_local(self, rule: str) -> None:
        """Keep a rule's jobs off the cluster, as `localrule: True` does."""
        self._workflow.localrules(rule)

    def set_default_retries(self, rules: Iterable[str], retries: int) -> None:
        """Have Snakemake retry a failed job of these rules, unless `--retries` gives a number."""
        for rule in map(self._workflow.get_rule, rules):
            rule.restart_times = rule.restart_times or retries

    def await_checkpoint(self, rule: str, **wildcards: str) -> None:
        """Raise the exception by which an input function waits, unless a checkpoint has run."""
        getattr(self._workflow.globals["checkpoints"], rule).get(**wildcards)

    def has_command(self, rule: str) -> bool:
        """Return whether a rule runs anything, unlike one that only collects inputs."""
        return not self._workflow.get_rule(rule).norun

    def force(self, rules: Iterable[str]) -> None:
        """Make Snakemake run these rules even if their outputs seem up to date."""
        self._workflow.dag.forcerules.update(map(self._workflow.get_rule, rules))

    def finished_rules(self) -> set[str]:
        """Return the names of the rules of which a job has finished."""
        return {job.rule.name for job in self._workflow.dag.finished_jobs}

    def cancel_scheduler_timers(self) -> None:
        """Cancel the one-second timer that follows each job, which Python would wait for at exit."""
        scheduler_module = type(self._workflow.scheduler).__module__
        for thread in threading.enumerate():
            if (
                isinstance(thread, threading.Timer)
                and thread.function.__module__ == scheduler_module
            ):
                thread.cancel()

    # Its handlers. A second `onstart:` or `onsuccess:` would replace the user's own.

    @property
    def onstart(self) -> Handler:
        """The `onstart` handler that the Snakefile has declared so far."""
        handler: Handler = self._workflow._onstart
        return handler

    def wrap_onsuccess(self, before: Callable[[], None], after: Callable[[], None]) -> None:
        """Run two functions around the Snakefile's own `onsuccess` handler."""
        users_handler = self._workflow._onsuccess

        def handler(log: object) -> None:
            before()
            users_handler(log)
            after()

        self._workflow._onsuccess = handler


def add_log_filter(log_filter: logging.Filter) -> None:
    """Pass every message of Snakemake's logger through a filter."""
    logging.getLogger("snakemake.logging").addFilter(log_filter)


def is_from_snakemake(record: logging.LogRecord) -> bool:
    """Return whether Snakemake itself logged a message, and not a Snakefile or a plugin."""
    return record.pathname.startswith(_PACKAGE_FOLDER)


def rule_of(record: logging.LogRecord) -> str | None:
    """Return the name of the rule that a message is about, if any."""
    return getattr(record, "rule_name", None)
