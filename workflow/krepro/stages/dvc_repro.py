"""Have DVC run the final stages, so that `dvc.yaml` alone defines them."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from krepro.storage.dvc import DvcProject
from krepro.workspace import locking

# Names a folder that lasts for one run of the stages. The gate notes there what it has parsed.
VERDICTS_VARIABLE = "KREPRO_VERDICTS"
_PUSH_ADVICE = "Use `dvc push` to send"  # no output of a stage goes to a remote


def repro(root: Path, module: str, on_line: Callable[[str], object]) -> bool:
    """Returns whether all passed. DVC would fail if another run had the stages' files in use."""

    def unless_misleading(line: str) -> None:
        if not line.startswith(_PUSH_ADVICE):
            on_line(line)

    with locking.exclusive_lock(root), tempfile.TemporaryDirectory(prefix="krepro-") as verdicts:
        variables = locking.inherited_lock_variable(root) | {VERDICTS_VARIABLE: verdicts}
        return DvcProject(root).repro(module, unless_misleading, variables)
