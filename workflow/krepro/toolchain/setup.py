"""Find on this machine what an op's recipe names, and check that it is that very thing."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.model.lock import Recipe
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.git import repository_of
from krepro.toolchain import libraries, requirements
from krepro.toolchain.environment import Toolchain
from krepro.toolchain.recipes import recipe_for


@dataclass(frozen=True)
class Setup:
    """How one op is compiled on this machine."""

    op: Op
    recipe: Recipe
    toolchain: Toolchain
    libraries: Mapping[str, str]  # the path of each
    repository: Path  # all of whose files count as inputs
    outputs: tuple[str, ...]  # the workspace's target folders, which no compile sees
    is_of_an_old_lock: bool = False  # its libraries then have the digests of an earlier release

    @property
    def is_at_hand(self) -> bool:
        """Whether this machine has the op's compilers at all. A consumer's does not."""
        return self.toolchain.python.exists() and all(map(os.path.exists, self.libraries.values()))


def setup_for(workspace: Workspace, op: Op) -> Setup:
    paths = {
        key: str(libraries.locate(workspace.home, each)) for key, each in op.libraries().items()
    }
    return Setup(
        op=op,
        recipe=recipe_for(workspace, op),
        toolchain=Toolchain(requirements.read(workspace, op.toolchain.requirements)),
        libraries=paths,
        repository=repository_of(workspace.root) or workspace.root,
        outputs=tuple(workspace.outputs),
    )


def requirement_files(workspace: Workspace) -> list[str]:
    """That of the workspace's toolchain, and of any other that an op asks for."""
    paths = [workspace.params.toolchain.requirements]
    paths += [op.toolchain.requirements for op in workspace.ops.values() if op.has_source]
    return list(dict.fromkeys(paths))


def toolchains_of(workspace: Workspace) -> list[Toolchain]:
    return [Toolchain(requirements.read(workspace, path)) for path in requirement_files(workspace)]


def require_unchanged(setups: Iterable[Setup], commit: str | None = None) -> None:
    """Hash each library and toolchain once. `commit` is the one that they are of, if not today's."""
    by_toolchain: dict[Path, list[Setup]] = {}
    for setup in setups:
        by_toolchain.setdefault(setup.toolchain.folder, []).append(setup)
    require_libraries(setup for sharing in by_toolchain.values() for setup in sharing)
    for sharing in by_toolchain.values():
        unused = set.intersection(*(set(setup.op.producer.unused_packages) for setup in sharing))
        sharing[0].toolchain.require(unused_packages=unused, commit=commit)


def require_libraries(setups: Iterable[Setup]) -> None:
    """Refuse a library that is missing or changed. Each is hashed once."""
    used = set()
    for setup in setups:
        for key, library in setup.op.libraries().items():
            used.add((key, setup.libraries[key], library.sha256, setup.is_of_an_old_lock))
    for key, path, digest, is_old in sorted(used):
        libraries.require(key, Path(path), digest, takes_the_old_digest=is_old)
