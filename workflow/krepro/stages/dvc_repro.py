"""Run the final stages through DVC, so that `dvc.yaml` is their only definition."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from krepro.storage.dvc import commands as dvc_commands
from krepro.storage.dvc.project import DvcProject
from krepro.workspace import locking

# This variable names a folder that lasts for one run of the stages. The gate caches there the
# results of parsing each object, for the later stages.
VERDICTS_VARIABLE = "KREPRO_VERDICTS"

# What DVC prints after its last stage has passed. The advice misleads here: no output of a stage
# goes to a remote. DVC has no setting for it: `--quiet` also hides DVC's errors, and
# `core.autostage` would change the user's git index.
_CLOSING_HINTS = re.compile(
    r"(Generating lock file '.*'\n)?"
    r"(Updating lock file '.*'\n)?"
    r"(\n?To track the changes with git, run:\n\n\tgit add .*\n"
    r"\nTo enable auto staging, run:\n\n\tdvc config core\.autostage true\n)?"
    r"Use `dvc push` to send .*\n\Z"
)
_LINE_OF_THE_HINTS = re.compile(
    r"^$|(Generating|Updating) lock file '|To track the changes with git|To enable auto staging"
    r"|^\t(git add|dvc config) |Use `dvc push` to send "
)


def repro(root: Path, module: str, on_line: Callable[[str], object]) -> bool:
    """Run `dvc repro` with `module` as DVC's command, and return whether every stage passed.

    `on_line` gets all output except DVC's closing hints. The workspace lock is held meanwhile,
    because DVC would fail if another run were using the stages' files.
    """
    output = _HintFilter(on_line)
    with locking.exclusive_lock(root), tempfile.TemporaryDirectory(prefix="krepro-") as verdicts:
        variables = locking.inherited_lock_variable(root) | {VERDICTS_VARIABLE: verdicts}
        has_passed = dvc_commands.repro(DvcProject(root), module, output.add_line, variables)
    output.finish()
    return has_passed


class _HintFilter:
    """Passes DVC's output on, without the hints at its very end.

    A line that looks like a hint is held back until more output follows, so a user's own stage can
    print the same words.
    """

    def __init__(self, on_line: Callable[[str], object]) -> None:
        self._on_line = on_line
        self._held = ""

    def add_line(self, line: str) -> None:
        """Pass a line on, or hold it back if it may be part of the hints."""
        self._held += line
        if not _LINE_OF_THE_HINTS.search(line):
            self._release()

    def finish(self) -> None:
        """Drop the hints, and pass on anything else that was held back."""
        self._held = _CLOSING_HINTS.sub("", self._held)
        self._release()

    def _release(self) -> None:
        for line in self._held.splitlines(keepends=True):
            self._on_line(line)
        self._held = ""
