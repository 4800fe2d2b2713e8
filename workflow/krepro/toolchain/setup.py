"""Find the toolchain and the libraries that an op's recipe names on this machine, and verify them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.lock import Recipe
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.git import find_repository_root
from krepro.toolchain import libraries, requirements
from krepro.toolchain.environment import Toolchain, install_command
from krepro.toolchain.recipes import recipe_for


@dataclass(frozen=True)
class Setup:
    """Everything that is needed to compile one op on this machine."""

    op: Op
    recipe: Recipe
    toolchain: Toolchain
    libraries: Mapping[str, str]  # the path of each library, by its key
    repository: Path  # any file under this folder counts as an input if a compile reads it
    outputs: tuple[str, ...]  # the workspace's target folders, which are hidden from compiles
    # Whether the libraries may be recorded with the digests that krepro 0.1.0 computed.
    accepts_old_library_digests: bool = False

    @property
    def is_installed(self) -> bool:
        """Whether the op's toolchain and libraries exist on this machine, without verifying them.

        A machine that only pulls and packs does not have them.
        """
        return self.toolchain.python.exists() and all(map(os.path.exists, self.libraries.values()))


def setup_for(workspace: Workspace, op: Op) -> Setup:
    """Return an op's setup, without checking that its toolchain and libraries are installed."""
    library_paths = {}
    for key, library in op.libraries().items():
        library_paths[key] = str(libraries.locate(workspace.home, library))
    return Setup(
        op=op,
        recipe=recipe_for(workspace, op),
        toolchain=Toolchain(requirements.read(workspace, op.toolchain.requirements)),
        libraries=library_paths,
        repository=find_repository_root(workspace.root) or workspace.root,
        outputs=tuple(workspace.outputs),
    )


def requirement_files(workspace: Workspace) -> list[str]:
    """Return the requirements file of the workspace, followed by any others that its ops use."""
    paths = [workspace.params.toolchain.requirements]
    paths += [op.toolchain.requirements for op in workspace.ops.values() if op.has_source]
    return list(dict.fromkeys(paths))


def toolchains_of(workspace: Workspace) -> list[Toolchain]:
    """Return every toolchain that the workspace uses, with the default toolchain first."""
    return [Toolchain(requirements.read(workspace, path)) for path in requirement_files(workspace)]


def require_unchanged(setups: Iterable[Setup], commit: str | None = None) -> None:
    """Raise KreproError if a toolchain or a library of the setups is missing or has changed.

    Each toolchain and library is hashed once. Give `commit` if the setups come from an earlier
    commit, so that the suggested repair can name it.
    """
    setups = list(setups)
    require_libraries(setups, commit)
    by_toolchain: dict[Path, list[Setup]] = {}
    for setup in setups:
        by_toolchain.setdefault(setup.toolchain.folder, []).append(setup)
    for users in by_toolchain.values():
        unused_by_each = [set(setup.op.producer.unused_packages) for setup in users]
        unused_by_all = set.intersection(*unused_by_each)
        users[0].toolchain.require(unused_packages=unused_by_all, commit=commit)


def require_libraries(setups: Iterable[Setup], commit: str | None = None) -> None:
    """Raise KreproError if a library of the setups is missing or has changed, hashing each once."""
    used = {}
    for setup in setups:
        for key, library in setup.op.libraries().items():
            path, is_old = setup.libraries[key], setup.accepts_old_library_digests
            used[key, path, library.sha256, is_old] = library
    for (key, path, digest, is_old), library in sorted(used.items()):
        if library.packages is None:
            libraries.require(key, Path(path), digest, accepts_old_digest=is_old)
        elif not libraries.is_intact(digest):
            raise KreproError(
                f"toolchain.{key} is not installed in {path}, or has been changed; "
                f"run `{install_command(commit)}`"
            )
