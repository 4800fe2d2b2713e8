"""Install the toolchains that a workspace needs, in its working tree or at a commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import temporary_copy
from krepro.toolchain.environment import Toolchain
from krepro.toolchain.requirements import Requirements
from krepro.toolchain.setup import toolchains_of


@dataclass(frozen=True)
class Installed:
    """A toolchain that is installed and verified."""

    requirements: str  # the path of its requirements file
    folder: Path
    is_new: bool  # whether it had to be installed, because it was missing or had been changed


def install(
    workspace: Workspace,
    revision: str | None,
    progress: Callable[[str], None],
    *,
    allows_untested: bool,
) -> Iterator[Installed]:
    """Install or verify each toolchain of the working tree or of `revision`, and yield it.

    In the working tree, a compiler release that krepro is not tested with is refused, unless
    `allows_untested` is set.
    """
    if revision:
        toolchains = _list_toolchains_at(workspace, revision)
    else:
        toolchains = toolchains_of(workspace)
        if not allows_untested:
            for toolchain in toolchains:
                _require_tested(workspace, toolchain)
    for toolchain in toolchains:
        if not toolchain.folder.exists():
            progress(f"installing the toolchain of {toolchain.requirements.path}")
        yield Installed(toolchain.requirements.path, toolchain.folder, toolchain.install())


def _require_tested(workspace: Workspace, toolchain: Toolchain) -> None:
    """Raise if a toolchain has a release that krepro is not tested with.

    A toolchain that is installed here, or has built a folder, is exempt: it has been tried already.
    """
    requirements = toolchain.requirements
    for producer in PRODUCERS.values():
        for package, tested in producer.tested_releases.items():
            version = requirements.versions.get(package)
            if version is None or version in tested:
                continue
            if toolchain.python.exists() or _is_in_any_lock(workspace, requirements):
                return
            raise KreproError(
                f"{requirements.path}: has {package} {version}, and krepro is tested with "
                f"{', '.join(tested)} only; choose one of those, "
                "or try it with `krepro toolchain install --untested`"
            )


def _is_in_any_lock(workspace: Workspace, requirements: Requirements) -> bool:
    digest = requirements.sha256.encode()
    return any(digest in (workspace.read(folder.lock) or b"") for folder in workspace.folders())


def _list_toolchains_at(workspace: Workspace, revision: str) -> list[Toolchain]:
    history = History(workspace)
    commit = history.git.resolve(revision)
    op_paths = {folder.op_path for folder in history.folders(commit)}
    with temporary_copy(history, commit, op_paths) as copy:
        return toolchains_of(copy)
