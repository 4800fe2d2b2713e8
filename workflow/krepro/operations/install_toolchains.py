"""Install the toolchains that a workspace asks for, today or at a commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.model.workspace import Workspace
from krepro.operations.history.copies import aside
from krepro.operations.history.revisions import History
from krepro.toolchain.environment import Toolchain
from krepro.toolchain.setup import toolchains_of


@dataclass(frozen=True)
class Installed:
    """A toolchain that is now sound."""

    requirements: str
    folder: Path
    is_new: bool  # it was missing or changed


def install(
    workspace: Workspace, revision: str | None, progress: Callable[[str], None]
) -> Iterator[Installed]:
    toolchains = _toolchains_at(workspace, revision) if revision else toolchains_of(workspace)
    for toolchain in toolchains:
        if not toolchain.folder.exists():
            progress(f"installing the toolchain of {toolchain.requirements.path}")
        yield Installed(toolchain.requirements.path, toolchain.folder, toolchain.install())


def _toolchains_at(workspace: Workspace, revision: str) -> list[Toolchain]:
    history = History(workspace)
    commit = history.git.resolve(revision)
    with aside(history, commit, {folder.op_path for folder in history.folders(commit)}) as copy:
        return toolchains_of(copy)
