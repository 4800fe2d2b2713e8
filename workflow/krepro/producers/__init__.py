"""The ways in which objects are made.

To add one: write its adapter in `worker/adapters/`, register it here, and list it in the schema.
"""

from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.model.op import Op
from krepro.model.record import Recipe
from krepro.model.workspace import Workspace
from krepro.toolchain import lock


@dataclass(frozen=True)
class Producer:
    shard_folder: str
    # Raise it with any change to the adapter that changes an object's bytes, and keep the
    # older recipe buildable or name its last release in docs/formats.md.
    recipe_version: int = 1


PRODUCERS = {
    "flydsl": Producer("FlyDSL"),
}


def recipe_for(workspace: Workspace, op: Op) -> Recipe:
    """What the op would be built with today. It needs no toolchain to be installed."""
    toolchain = lock.read(workspace, op.toolchain["lock"]).identity()
    return Recipe(op.producer, PRODUCERS[op.producer].recipe_version, toolchain, op.settings)


def require_known(recipe: Recipe, where: str) -> None:
    producer = PRODUCERS.get(recipe.producer)
    if producer is None or recipe.version > producer.recipe_version:
        raise KreproError(
            f"{where}: was built by recipe {recipe.version} of {recipe.producer!r}, "
            "which this krepro does not have; upgrade krepro"
        )
