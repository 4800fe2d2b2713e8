"""Install the toolchains that a workspace asks for, today or at a commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.history.revisions import History
from krepro.history.temporary_copy import aside
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS
from krepro.toolchain.environment import Toolchain
from krepro.toolchain.requirements import Requirements
from krepro.toolchain.setup import toolchains_of


@dataclass(frozen=True)
class Installed:
    """A toolchain that is now sound."""

    requirements: str
    folder: Path
    is_new: bool  # it was missing or changed


def install(
    workspace: Workspace,
    revision: str | None,
    progress: Callable[[str], None],
    *,
    takes_untested: bool,
) -> Iterator[Installed]:
    toolchains = _toolchains_at(workspace, revision) if revision else toolchains_of(workspace)
    if not (takes_untested or revision):
        for toolchain in toolchains:
            _require_tested(workspace, toolchain)
    for toolchain in toolchains:
        if not toolchain.folder.exists():
            progress(f"installing the toolchain of {toolchain.requirements.path}")
        yield Installed(toolchain.requirements.path, toolchain.folder, toolchain.install())


def _require_tested(workspace: Workspace, toolchain: Toolchain) -> None:
    """A toolchain that has been installed here, or has built a folder, has been tried already."""
    file = toolchain.requirements
    for producer in PRODUCERS.values():
        for package, tested in producer.tested_releases.items():
            version = file.versions.get(package, tested[0])
            if version not in tested and not (
                toolchain.python.exists() or _has_built(workspace, file)
            ):
                raise KreproError(
                    f"{file.path}: has {package} {version}, and krepro is tested with {', '.join(tested)} "
                    "only; choose one of those, or try it with `krepro toolchain install --untested`"
                )


def _has_built(workspace: Workspace, file: Requirements) -> bool:
    locks = (workspace.read(folder.lock) or b"" for folder in workspace.folders())
    return any(file.sha256.encode() in lock for lock in locks)


def _toolchains_at(workspace: Workspace, revision: str) -> list[Toolchain]:
    history = History(workspace)
    commit = history.git.resolve(revision)
    with aside(history, commit, {folder.op_path for folder in history.folders(commit)}) as copy:
        return toolchains_of(copy)
