"""The rules by which hipDNN's loader silently drops a pack or an engine that lacks something.

`formats/descriptor_rules.py` has the rules for one file, and `clashes.py` the rules for a whole root.
A shard may be installed alone, so every reference must resolve within its shard.
"""

from collections.abc import Collection, Iterator

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import (
    Descriptor,
    kernels_of,
    link,
    links_of,
    model_of,
    schema_of,
    slots_of,
)
from krepro.formats.descriptor_rules import FIELD_TYPES
from krepro.model.finding import Code, Severity
from krepro.shards.checks.fault import Fault


class Loader:
    """A model of hipDNN's loader for one shard. `files` holds the paths of all the shard's files."""

    def __init__(self, arch: str, descriptors: list[Descriptor], files: Collection[str]) -> None:
        self._arch = arch
        self._files = files
        self._index = {each.link: each for each in descriptors}
        self._engines = [each for each in descriptors if each.kind == "ued"]
        packs = [each for each in descriptors if each.kind == "kdp"]
        self._packs = [(pack, kernels_of(pack, self._index)) for pack in packs]

    @property
    def kernels(self) -> list[Descriptor]:
        """The kernels of all packs in the shard."""
        all_kernels = []
        for _, kernels in self._packs:
            all_kernels += kernels
        return all_kernels

    def faults(self) -> Iterator[Fault]:
        """Yield a fault for each reason that the loader has to drop a pack, an engine or a scorer."""
        for pack, kernels in self._packs:
            for message in self._pack_faults(pack, kernels):
                yield Fault(Code.LOADER_DROPS_PACK, pack.path, message)
            if schema := schema_of(pack, self._index):
                yield from _metadata_faults(schema.body["fields"], kernels)
        for engine in self._engines:
            for message in self._engine_faults(engine):
                yield Fault(Code.LOADER_DROPS_ENGINE, engine.path, message)
            yield from self._scorer_faults(engine)

    def _pack_faults(self, pack: Descriptor, kernels: list[Descriptor]) -> Iterator[str]:
        for wanted in links_of(pack):
            if wanted not in self._index:
                yield f"names the {wanted.kind.upper()} {wanted.id}, which the shard lacks"
        engine = self._index.get(link("ued", pack.body["engine"]))
        if engine and pack.body.get("slot") not in slots_of(engine):
            yield f"names no slot that {engine.name} has"
        if not pack.body["kernelDescriptors"]:
            yield "has no kernels"

        served = members_of(pack.arches)
        if not served:
            return
        if self._arch not in served:
            yield f"does not list {self._arch}, the architecture of its shard"
        for kernel in kernels:
            arches = kernel.body.get("arch", [])
            if arches != pack.body["arch"] and not members_of(arches) <= served:
                yield f"{kernel.name} lists an architecture that its pack does not"

    def _engine_faults(self, engine: Descriptor) -> Iterator[str]:
        for slot in slots_of(engine).values():
            schema = self._index.get(link("kmd", slot["metadata"]))
            if schema is None:
                yield f"names the KMD {slot['metadata']}, which the shard lacks"
                continue
            fields = {field["name"] for field in schema.body["fields"]}
            for knob in sorted(set(slot.get("knobs", ())) - fields):
                yield f"has the knob {knob!r}, which its KMD does not declare"
        has_a_kernel = any(
            kernels and link("ued", pack.body["engine"]) == engine.link
            for pack, kernels in self._packs
        )
        if not (has_a_kernel or "builtin_engine" in engine.body):
            yield "has no pack with a kernel"

    def _scorer_faults(self, engine: Descriptor) -> Iterator[Fault]:
        """Yield a fault for each scorer or model of an engine that the shard lacks.

        In the newer dialect that is a warning: the loader keeps the engine, and ranks without it.
        """
        is_newer_dialect = "heuristic" not in engine.body
        for wanted in links_of(engine):
            if wanted.kind != "uhd":
                continue
            scorer = self._index.get(wanted)
            model = model_of(scorer) if scorer else None
            if scorer is None or ("adapter" in scorer.body) != is_newer_dialect:
                message = (
                    f"names the UHD {wanted.id}, which the shard lacks in the engine's dialect"
                )
            elif model and model not in self._files:
                message = f"has a scorer whose model {model} the shard lacks"
            else:
                continue
            if is_newer_dialect:
                yield Fault(Code.SCORER_OFF, engine.path, message, Severity.WARNING)
            else:
                yield Fault(Code.LOADER_DROPS_ENGINE, engine.path, message)


def _metadata_faults(fields: list[Json], kernels: list[Descriptor]) -> Iterator[Fault]:
    """Yield a fault for each kernel whose metadata does not fit the schema's fields."""
    type_checks = {field["name"]: FIELD_TYPES[field["type"]] for field in fields}
    defaults = defaults_of(fields)
    for kernel in kernels:
        values = defaults | kernel.body.get("metadata", {})
        wrong = values.keys() ^ type_checks.keys()
        if not wrong:
            wrong = {field for field, fits in type_checks.items() if not fits(values[field])}
        if wrong:
            message = f"the metadata field {min(wrong)!r} of {kernel.name} is missing, undeclared or mistyped"
            yield Fault(Code.LOADER_DROPS_PACK, kernel.path, message)


def defaults_of(fields: list[Json]) -> Json:
    """Return the default values that a schema's fields declare, by name."""
    return {field["name"]: field["default_value"] for field in fields if "default_value" in field}
