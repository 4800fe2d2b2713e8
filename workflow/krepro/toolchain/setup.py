"""Find on this machine what an op's recipe names, and check that it is the pinned thing."""

import os
from collections.abc import Iterable
from pathlib import Path

from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.producers import pins_of, recipe_for
from krepro.storage.git import repository_of
from krepro.toolchain import libraries, requirements
from krepro.toolchain.client import Setup
from krepro.toolchain.environment import Toolchain


def setup_for(workspace: Workspace, op: Op) -> Setup:
    toolchain = Toolchain(requirements.read(workspace, op.toolchain["lock"]))
    places = {key: str(libraries.locate(workspace.home, pin)) for key, pin in pins_of(op).items()}
    repository = repository_of(workspace.root) or workspace.root
    recipe = recipe_for(workspace, op)
    return Setup(recipe, toolchain, places, op.limits, repository, workspace.outputs)


def is_at_hand(setup: Setup) -> bool:
    """Whether this machine has the op's compilers at all. A consumer's does not."""
    return setup.toolchain.python.exists() and all(map(os.path.exists, setup.pins.values()))


def toolchains_of(workspace: Workspace) -> list[Toolchain]:
    """The workspace's toolchain, and any other that an op asks for."""
    settings = [
        workspace.params.toolchain,
        *(op.toolchain for op in workspace.ops.values() if op.has_source),
    ]
    paths = dict.fromkeys(each["lock"] for each in settings)
    return [Toolchain(requirements.read(workspace, path)) for path in paths]


def require_pinned(setups: Iterable[Setup]) -> None:
    by_folder: dict[object, list[Setup]] = {}
    used = set()
    for setup in setups:
        used |= {(key, path, setup.recipe.toolchain[key]) for key, path in setup.pins.items()}
        by_folder.setdefault(setup.toolchain.folder, []).append(setup)
    for key, path, digest in sorted(used):
        libraries.require(key, Path(path), digest)
    for sharing in by_folder.values():
        uses_flydsl = any(setup.recipe.producer == "flydsl" for setup in sharing)
        sharing[0].toolchain.require(unused_packages=() if uses_flydsl else ("flydsl",))
