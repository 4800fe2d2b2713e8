"""Install the toolchains that a workspace needs, in its working tree or at a commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import sha256sums
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import temporary_copy
from krepro.toolchain import debian_mirror, hip_sdk, libraries
from krepro.toolchain.environment import Toolchain
from krepro.toolchain.requirements import Requirements
from krepro.toolchain.setup import toolchains_of


@dataclass(frozen=True)
class Installed:
    """A toolchain or a library that is installed and verified."""

    requirements: str  # the path of its requirements file, or of its list of packages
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
        history = History(workspace)
        commit = history.git.resolve(revision)
        op_paths = {folder.op_path for folder in history.folders(commit)}
        with temporary_copy(history, commit, op_paths) as copy:
            yield from _install_all(copy, progress)
        return
    if not allows_untested:
        for toolchain in toolchains_of(workspace):
            _require_tested(workspace, toolchain)
    yield from _install_all(workspace, progress)


def _install_all(workspace: Workspace, progress: Callable[[str], None]) -> Iterator[Installed]:
    for toolchain in toolchains_of(workspace):
        if not toolchain.folder.exists():
            progress(f"installing the toolchain of {toolchain.requirements.path}")
        yield Installed(toolchain.requirements.path, toolchain.folder, toolchain.install())

    settings = [workspace.params.toolchain, *(op.toolchain for op in workspace.ops.values())]
    for sdk in dict.fromkeys(each.libraries.get(hip_sdk.KEY) for each in settings):
        if sdk and sdk.packages:
            is_new = not libraries.is_intact(sdk.sha256)
            if is_new:
                progress(f"installing the packages of {sdk.packages}")
                _install_sdk(workspace, sdk.packages, sdk.sha256)
            yield Installed(sdk.packages, libraries.installed_folder(sdk.sha256), is_new)


def _install_sdk(workspace: Workspace, list_path: str, digest: str) -> None:
    """Install the HIP SDK from a list of packages, and raise if it does not have `digest`."""
    start_again = "restore it from git, or run `krepro toolchain lock --hip`"
    content = workspace.read(list_path)
    if content is None:
        raise KreproError(f"{list_path}: does not exist; {start_again}")
    try:
        installed_digest = hip_sdk.install(sha256sums.read(content))
    except FormatError:
        raise KreproError(
            f"{list_path}: is not a list of digests and packages; {start_again}"
        ) from None
    except debian_mirror.DownloadError as error:
        raise KreproError(
            f"{error}. Mirrors drop a package once it has a successor; set {debian_mirror.VARIABLE} to "
            f"Debian's snapshot of the day when {list_path} was written, or take the current packages "
            "with `krepro toolchain lock --hip`"
        ) from None
    if installed_digest != digest:
        raise KreproError(
            f"{list_path}: gives the digest {installed_digest}, but toolchain.{hip_sdk.KEY} has "
            f"{digest}; {start_again}"
        )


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
