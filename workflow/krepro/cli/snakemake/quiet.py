"""Hide Snakemake's account of krepro's own jobs, so that krepro's summary is the last output.

Snakemake's `--quiet` would hide the jobs and the errors of a user's rules too.
"""

import logging
import re
import subprocess
import sys

from krepro.cli import interrupts
from krepro.cli.snakemake import internals
from krepro.cli.snakemake.internals import Workflow
from krepro.regen.run_folder import LOGS, NAME

_OWN_COMMAND = re.compile(rf"krepro --log {LOGS}/{NAME}/(?P<rule>[a-z_]+)")
_EXIT_CODES_WITH_A_MESSAGE = (1, 2)


def hide_redundant_messages(workflow: Workflow) -> None:
    """Filter Snakemake's messages, unless `--verbose` or `-p` asks for all of them."""
    if not (workflow.is_verbose or workflow.prints_commands):
        internals.add_log_filter(_RedundantMessageFilter(workflow))


def is_user_rule(workflow: Workflow, rule: str) -> bool:
    """Return whether a rule runs a command that is not krepro's."""
    return not workflow.is_krepros_rule(rule) and workflow.has_command(rule)


class _RedundantMessageFilter(logging.Filter):
    """A log filter that drops the messages which krepro's own output replaces."""

    def __init__(self, workflow: Workflow) -> None:
        super().__init__()
        self._workflow = workflow
        self._explained_rules: set[str] = set()  # they failed, and printed their own message
        self._has_other_errors = False

    def filter(self, record: logging.LogRecord) -> bool:
        """Return whether a message is to be shown."""
        if record.getMessage().startswith(internals.OPENING_MESSAGE):
            return False
        if interrupts.was_interrupted() and record.levelno >= logging.ERROR:
            return False  # it only reports a job that Ctrl-C ended
        if not (self._workflow.has_executor and internals.is_from_snakemake(record)):
            return True
        if record.levelno >= logging.ERROR:
            return self._is_unexplained_error(record)
        if record.levelno >= logging.WARNING or internals.RETRY_MESSAGE in record.getMessage():
            return True
        rule = internals.rule_of(record)
        return rule is not None and is_user_rule(self._workflow, rule)

    def _is_unexplained_error(self, record: logging.LogRecord) -> bool:
        failed_rule = _rule_that_explained_its_failure()
        if failed_rule:
            self._explained_rules.add(failed_rule)
            return False
        if internals.rule_of(record) in self._explained_rules:
            return False
        is_closing = any(message in record.getMessage() for message in internals.CLOSING_MESSAGES)
        if is_closing and self._explained_rules and not self._has_other_errors:
            return False
        self._has_other_errors = True
        return True


def _rule_that_explained_its_failure() -> str | None:
    """Return the rule whose failure Snakemake is handling, if its job printed its own message.

    A job that was killed has printed none, and that of a job on another machine was not seen here.
    """
    error = sys.exc_info()[1]
    cause = error.__context__ if error else None
    if not isinstance(cause, subprocess.CalledProcessError):
        return None
    command = _OWN_COMMAND.search(str(cause.cmd))
    return command["rule"] if command and cause.returncode in _EXIT_CODES_WITH_A_MESSAGE else None
