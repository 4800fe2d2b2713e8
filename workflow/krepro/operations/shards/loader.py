"""The rules by which hipDNN's loader silently drops a pack or an engine, across files.

`formats/descriptor_rules.py` has those for one file. A shard may be installed alone, so every
reference must resolve within it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_rules import FIELD_TYPES, HEURISTIC_ROLES
from krepro.model.finding import Code


@dataclass(frozen=True, slots=True)
class Fault:
    """A finding that does not know yet where its shard is."""

    code: Code
    path: str  # within the shard
    message: str


@dataclass(frozen=True, slots=True)
class Descriptor:
    """One descriptor that the loader has read."""

    path: str  # of its file, which for a UKD may be its pack's
    kind: str
    body: Json

    @property
    def id(self) -> str:
        return str(self.body["id"]).lower()


class Loader:
    """Takes the shards of one root in turn, as the real one walks them all."""

    def __init__(self) -> None:
        self._shared: dict[tuple[str, str], tuple[str, Json]] = {}  # the first copy, and its place
        self._engine_ids: dict[str, str] = {}  # by name
        self._by_id: dict[tuple[str, str], Descriptor] = {}
        self.kernels: list[Descriptor] = []  # of the latest shard

    def load(self, arch: str, descriptors: list[Descriptor]) -> Iterator[Fault]:
        self._by_id = {(each.kind, each.id): each for each in descriptors}
        self.kernels = []
        yield from self._check_copies(arch, descriptors)
        by_engine: dict[str, list[Descriptor]] = {}
        for pack in (each for each in descriptors if each.kind == "kdp"):
            kernels = self._kernels_of(pack)
            for message in self._pack_faults(arch, pack, kernels):
                yield Fault(Code.LOADER_DROPS_PACK, pack.path, message)
            by_engine.setdefault(pack.body["engine"].lower(), []).extend(kernels)
            self.kernels += kernels
        for engine in (each for each in descriptors if each.kind == "ued"):
            kernels = by_engine.get(engine.id, [])
            for message in self._engine_faults(engine, kernels):
                yield Fault(Code.LOADER_DROPS_ENGINE, engine.path, message)
            if schema := self._find("kmd", engine.body["metadata"]):
                yield from _check_variants(schema.body["fields"], kernels)

    def _find(self, kind: str, reference: str) -> Descriptor | None:
        return self._by_id.get((kind, reference.lower()))

    def _check_copies(self, arch: str, descriptors: list[Descriptor]) -> Iterator[Fault]:
        """One that lists architectures is of this shard alone. Any other is in many."""
        of_this_shard: dict[tuple[str, ...], tuple[str, Json]] = {}
        for each in descriptors:
            copy = (f"{arch}/{each.path}", each.body)
            if arches := each.body.get("arch"):
                place, body = of_this_shard.setdefault((each.kind, each.id, *sorted(arches)), copy)
            else:
                place, body = self._shared.setdefault((each.kind, each.id), copy)
            if body is not each.body and body != each.body:
                message = f"has the id of {place} but differs, so both are dropped"
                yield Fault(Code.LOADER_DROPS_FILE, each.path, message)

    def _kernels_of(self, pack: Descriptor) -> list[Descriptor]:
        """A pack holds a kernel's descriptor, or names one by its id."""
        kernels = []
        for item in pack.body["kernelDescriptors"]:
            if not isinstance(item, str):
                kernels.append(Descriptor(pack.path, "ukd", item))
            elif named := self._find("ukd", item):
                kernels.append(named)
        return kernels

    def _pack_faults(self, arch: str, pack: Descriptor, kernels: list[Descriptor]) -> Iterator[str]:
        body = pack.body
        references = [("ued", body["engine"]), ("udd", body["dispatch"])]
        references += [("umd", matcher) for matcher in body["matchers"]]
        references += [("ukd", item) for item in body["kernelDescriptors"] if isinstance(item, str)]
        for kind, reference in references:
            if self._find(kind, reference) is None:
                yield f"names the {kind.upper()} {reference}, which the shard lacks"
        if not body["kernelDescriptors"]:
            yield "has no kernels"
        served = _devices(body.get("arch", []))
        if not served:
            return
        if arch not in served:
            yield f"does not list {arch}, the architecture of its shard"
        for kernel in kernels:
            own = kernel.body.get("arch", [])
            if own != body["arch"] and not _devices(own) <= served:
                yield f"{kernel.body['name']} lists an architecture that its pack does not"

    def _engine_faults(self, engine: Descriptor, kernels: list[Descriptor]) -> Iterator[str]:
        body = engine.body
        if self._engine_ids.setdefault(body["name"], engine.id) != engine.id:
            yield f"another engine is also called {body['name']}, so both are dropped"
        schema = self._find("kmd", body["metadata"])
        if schema is None:
            yield f"names the KMD {body['metadata']}, which the shard lacks"
        else:
            fields = {field["name"] for field in schema.body["fields"]}
            for knob in sorted(set(body.get("knobs", ())) - fields):
                yield f"has the knob {knob!r}, which its KMD does not declare"
        is_of_the_newer_dialect = "heuristic" not in body
        for reference in _scorers(body):
            scorer = self._find("uhd", reference)
            if scorer is None or ("adapter" in scorer.body) != is_of_the_newer_dialect:
                yield f"names the UHD {reference}, which the shard lacks in the engine's dialect"
        if not kernels:
            yield "has no pack with a kernel"


def _check_variants(fields: list[Json], kernels: list[Descriptor]) -> Iterator[Fault]:
    """Each of an engine's kernels must fit its schema, and differ from the others."""
    is_of_its_type = {field["name"]: FIELD_TYPES[field["type"]] for field in fields}
    defaults = {
        field["name"]: field["default_value"] for field in fields if "default_value" in field
    }
    names_by_id: dict[str, str] = {}
    names_by_variant: dict[tuple[object, ...], str] = {}
    for kernel in kernels:
        name = kernel.body["name"]
        values = defaults | kernel.body.get("metadata", {})
        wrong = values.keys() ^ is_of_its_type.keys()
        if not wrong:
            wrong = {field for field, fits in is_of_its_type.items() if not fits(values[field])}
        if wrong:
            message = (
                f"the metadata field {min(wrong)!r} of {name} is missing, undeclared or mistyped"
            )
            yield Fault(Code.LOADER_DROPS_PACK, kernel.path, message)
            continue

        variant = tuple(_hashable(values[field]) for field in is_of_its_type)
        if kernel.id in names_by_id:
            message = f"{name} repeats the id of {names_by_id[kernel.id]}"
            yield Fault(Code.LOADER_DROPS_ENGINE, kernel.path, message)
        if variant in names_by_variant:
            message = f"{name} repeats the metadata tuple of {names_by_variant[variant]}"
            yield Fault(Code.LOADER_DROPS_ENGINE, kernel.path, message)
        names_by_id.setdefault(kernel.id, name)
        names_by_variant.setdefault(variant, name)


def _hashable(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _scorers(engine: Json) -> Iterator[str]:
    if "heuristic" in engine:
        yield engine["heuristic"]
    for role in HEURISTIC_ROLES:
        for ids in engine.get(role, {}).values():
            yield from [ids] if isinstance(ids, str) else ids


def _devices(arches: list[str]) -> set[str]:
    devices: set[str] = set()
    for name in arches:
        devices.update(TARGETS[name].members if name in TARGETS else [name])
    return devices
