"""Leave out what Snakemake says where krepro's jobs say it better, so that their summary is last.

Snakemake's own `--quiet all` would hide every error, those of a user's rules too.
"""

import logging
import subprocess
import sys
from typing import Any

_OWN_RULES = ("vet", "compile", "record", "stages", "numerics", "publish")
_EXITS_WITH_A_MESSAGE = (1, 2)
_CLOSING_WORDS = ("Exiting because a job execution failed", "At least one job did not complete")


def quieten(workflow: Any) -> None:
    settings = workflow.output_settings
    if not (workflow.dryrun or settings.verbose or settings.printshellcmds):
        logging.getLogger("snakemake.logging").addFilter(_News())


class _News(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._explained: set[str] = set()  # rules that have failed, and have said why
        self._has_other_errors = False

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.ERROR:
            return record.levelno >= logging.WARNING or "SLURM" in record.getMessage()
        if rule := _rule_that_said_why():
            self._explained.add(rule)
            return False
        if getattr(record, "rule_name", None) in self._explained:
            return False
        is_closing = any(words in record.getMessage() for words in _CLOSING_WORDS)
        if is_closing and self._explained and not self._has_other_errors:
            return False
        self._has_other_errors = True
        return True


def _rule_that_said_why() -> str | None:
    """Of the error that Snakemake is handling. A job that was killed, or ran elsewhere, has not."""
    error = sys.exc_info()[1]
    rule = getattr(getattr(error, "rule", None), "name", None)
    cause = error.__context__ if error else None
    has_spoken = (
        isinstance(cause, subprocess.CalledProcessError)
        and cause.returncode in _EXITS_WITH_A_MESSAGE
    )
    return rule if has_spoken and rule in _OWN_RULES else None
