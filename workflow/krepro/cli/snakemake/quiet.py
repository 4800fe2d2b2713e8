"""Leave out what Snakemake says where krepro's jobs say it better, so that their summary is last.

Snakemake's own `--quiet` would hide the jobs and the errors of a user's rules too.
"""

import logging
import os
import re
import subprocess
import sys
from typing import Any

import snakemake

from krepro.cli import interrupts
from krepro.regen.run_folder import LOGS, NAME

_SNAKEMAKE = os.path.dirname(snakemake.__file__) + os.sep  # a Snakefile or a plugin may log too
_OWN_RULES = ("validate", "compile", "record", "stages", "numerics", "publish")
_OWN_COMMAND = re.compile(rf"krepro --log {LOGS}/{NAME}/(?P<rule>[a-z]+)")
_EXITS_WITH_A_MESSAGE = (1, 2)
_OPENING_WORDS = "Assuming unrestricted shared filesystem"
_CLOSING_WORDS = ("Exiting because a job execution failed", "At least one job did not complete")


def quieten(workflow: Any) -> None:
    settings = workflow.output_settings
    if not (settings.verbose or settings.printshellcmds):
        logging.getLogger("snakemake.logging").addFilter(_News(workflow))


class _News(logging.Filter):
    def __init__(self, workflow: Any) -> None:
        super().__init__()
        self._workflow = workflow
        self._explained: set[str] = set()  # rules that have failed, and have said why
        self._has_other_errors = False

    def filter(self, record: logging.LogRecord) -> bool:
        if record.getMessage().startswith(_OPENING_WORDS):
            return False
        if interrupts.has_come() and record.levelno >= logging.ERROR:  # of the jobs that it ended
            return False
        runs_jobs = self._workflow.executor_plugin is not None  # unlike `--report`, say
        if not (runs_jobs and record.pathname.startswith(_SNAKEMAKE)):
            return True
        rule = getattr(record, "rule_name", None)
        if record.levelno < logging.WARNING:
            return bool(rule) and is_a_users(self._workflow.get_rule(rule))
        if record.levelno < logging.ERROR:
            return True
        if failed := _rule_that_said_why():
            self._explained.add(failed)
            return False
        if rule in self._explained:
            return False
        is_closing = any(words in record.getMessage() for words in _CLOSING_WORDS)
        if is_closing and self._explained and not self._has_other_errors:
            return False
        self._has_other_errors = True
        return True


def is_a_users(rule: Any) -> bool:
    """Whether it runs a command that is not krepro's."""
    return rule.name not in _OWN_RULES and not rule.norun


def _rule_that_said_why() -> str | None:
    """Of the error that Snakemake is handling. A job that was killed, or ran elsewhere, has not."""
    error = sys.exc_info()[1]
    cause = error.__context__ if error else None
    if not isinstance(cause, subprocess.CalledProcessError):
        return None
    command = _OWN_COMMAND.search(str(cause.cmd))
    return command["rule"] if command and cause.returncode in _EXITS_WITH_A_MESSAGE else None
