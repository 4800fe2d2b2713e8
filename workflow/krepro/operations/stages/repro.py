"""Have DVC run the final stages, so that `dvc.yaml` alone defines them."""

from collections.abc import Callable

from krepro.model.workspace import Workspace
from krepro.operations import turns
from krepro.storage.dvc import DvcProject


def repro(workspace: Workspace, on_line: Callable[[str], object]) -> bool:
    """Returns whether all passed. DVC would fail if another run had the stages' files in use."""
    with turns.changing(workspace.root):
        return DvcProject(workspace.root).repro(on_line, turns.lent(workspace.root))
