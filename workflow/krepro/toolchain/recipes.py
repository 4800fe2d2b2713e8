"""Work out an op's recipe from the files in git. No toolchain needs to be installed."""

from krepro.errors import KreproError
from krepro.model.lock import Recipe, recorded_settings
from krepro.model.op import Op
from krepro.model.toolchain import ToolchainIdentity
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS
from krepro.toolchain import requirements


def recipe_for(workspace: Workspace, op: Op) -> Recipe:
    """Return the recipe with which the op would be built now."""
    toolchain = _toolchain_identity(workspace, op) if op.has_source else None
    return Recipe(
        op.producer.name, op.producer.recipe_version, toolchain, recorded_settings(op.settings)
    )


def require_known_recipe(recipe: Recipe, where: str) -> None:
    """Raise KreproError if this krepro lacks a recorded recipe's producer or version.

    `where` names the lock for the message.
    """
    producer = PRODUCERS.get(recipe.producer)
    if producer is None or recipe.version > producer.recipe_version:
        raise KreproError(
            f"{where}: was built by recipe {recipe.version} of {recipe.producer!r}, "
            "which this krepro does not have; upgrade krepro"
        )


def _toolchain_identity(workspace: Workspace, op: Op) -> ToolchainIdentity:
    """Return what a lock records of an op's requirements, libraries and options."""
    file = requirements.read(workspace, op.toolchain.requirements)
    packages = {name: file.versions[name] for name in op.producer.packages if name in file.versions}
    digests = {key: library.sha256 for key, library in op.libraries().items()}
    return ToolchainIdentity(file.path, file.sha256, packages, digests | op.options())
