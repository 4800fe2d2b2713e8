"""The ways in which objects are made.

To add one: write its adapter in `worker/adapters/`, register it here, and list it in the schema.
"""

from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import KreproError
from krepro.model.lock import Recipe
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.toolchain import requirements


@dataclass(frozen=True)
class Producer:
    shard_folder: str
    libraries: tuple[str, ...] = ()  # the pins of `toolchain` that it uses
    # Raise it with any change to the adapter that changes an object's bytes. Add it to the
    # adapter's `recipe_versions`, and keep the older ones there: rebuilds ask for them.
    recipe_version: int = 1


PRODUCERS = {
    "flydsl": Producer("FlyDSL", ("device_libs",)),
    "rocke": Producer("rocKE", ("rocke", "comgr")),
    "hip": Producer("external", ("hip_headers",)),
    "assembly": Producer("external"),
    "prebuilt": Producer("external"),  # `krepro import` makes these; there is no adapter
}


def pins_of(op: Op) -> dict[str, Json]:
    """The pinned libraries that the op's compiles can reach."""
    uses_comgr = op.toolchain.get("rocke_backend") == "comgr"
    if uses_comgr and "comgr" not in op.toolchain:
        raise KreproError(
            f"params.yaml: {op.path} has rocke_backend: comgr, so add toolchain.comgr with the "
            "library's path and sha256"
        )
    keys = (key for key in PRODUCERS[op.producer].libraries if key != "comgr" or uses_comgr)
    return {key: op.toolchain[key] for key in keys if key in op.toolchain}


def recipe_for(workspace: Workspace, op: Op) -> Recipe:
    """What the op would be built with today. It needs no toolchain to be installed."""
    if not op.has_source:
        return Recipe(op.producer, PRODUCERS[op.producer].recipe_version, {}, op.settings)
    toolchain = requirements.read(workspace, op.toolchain["lock"]).identity()
    toolchain |= {key: pin["sha256"].lower() for key, pin in pins_of(op).items()}
    if "rocke" in toolchain and "llvm_flavor" in op.toolchain:
        toolchain["llvm_flavor"] = op.toolchain["llvm_flavor"]
    return Recipe(op.producer, PRODUCERS[op.producer].recipe_version, toolchain, op.settings)


def require_known(recipe: Recipe, where: str) -> None:
    producer = PRODUCERS.get(recipe.producer)
    if producer is None or recipe.version > producer.recipe_version:
        raise KreproError(
            f"{where}: was built by recipe {recipe.version} of {recipe.producer!r}, "
            "which this krepro does not have; upgrade krepro"
        )
