"""Find what hipDNN's loader drops because descriptors share a name, an id or a metadata tuple."""

from collections.abc import Iterator

from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_links import (
    Descriptor,
    Index,
    Link,
    kernels_of,
    link,
    links_of,
    schema_of,
)
from krepro.formats.descriptor_loaders import Provider
from krepro.formats.descriptor_rules import HEURISTIC_ROLES, is_extension
from krepro.model.finding import Code
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.loader_rules import defaults_of

# Descriptors of these kinds may share an id if their architectures differ.
_PER_ARCH_KINDS = ("kdp", "ukd")

_Identity = tuple[Link, tuple[str, ...]]


class Clashes:
    """Collects the descriptors of a loader root, and finds the clashes between them.

    Their paths are relative to the root. Equal copies of a descriptor count as one.
    """

    def __init__(self, provider: Provider) -> None:
        self._compares_extensions = provider.compares_extensions
        self._first: dict[_Identity, Descriptor] = {}
        self._differing: list[tuple[Descriptor, Descriptor]] = []
        self._engines: dict[str, Descriptor] = {}  # by name
        self._same_name: list[tuple[Descriptor, Descriptor]] = []

    def add(self, descriptor: Descriptor) -> None:
        """Add a descriptor, and note whether an earlier one has its id or its engine name."""
        arches = tuple(sorted(descriptor.arches)) if descriptor.kind in _PER_ARCH_KINDS else ()
        first = self._first.setdefault((descriptor.link, arches), descriptor)
        if first is not descriptor:
            if self._compared_part(first) != self._compared_part(descriptor):
                self._differing.append((descriptor, first))
        elif descriptor.kind == "ued":
            first_with_name = self._engines.setdefault(descriptor.name, descriptor)
            if first_with_name is not descriptor:
                self._same_name.append((descriptor, first_with_name))

    def take_faults(self) -> list[Fault]:
        """Return the faults of the descriptors that were added since the last call.

        The packs and kernels are then forgotten, to save memory.
        """
        faults = []
        for copy, first in self._differing:
            message = f"has the id of {first.path} but differs, so both are dropped"
            if copy.kind == "ued" and _without_scorers(copy) == _without_scorers(first):
                message += ". Only their scorers differ; see `provider` and `heuristics: auto`"
            faults.append(Fault(Code.LOADER_DROPS_FILE, copy.path, message))
            for name in sorted(self._engines_needing(copy, first)):
                message = f"{name} is dropped, as this file has the id of {first.path} but differs"
                faults.append(Fault(Code.LOADER_DROPS_ENGINE, copy.path, message))
        for engine, first in self._same_name:
            message = (
                f"another engine is also called {engine.name}, in {first.path}, so both are dropped"
            )
            faults.append(Fault(Code.LOADER_DROPS_ENGINE, engine.path, message))
        faults += self._kernel_faults()

        self._differing = []
        self._same_name = []
        self._first = {
            key: each for key, each in self._first.items() if each.kind not in _PER_ARCH_KINDS
        }
        return faults

    def _compared_part(self, descriptor: Descriptor) -> Json:
        """Return the part of a descriptor's body by which the loader compares two copies of it."""
        if self._compares_extensions:
            return descriptor.body
        return {key: value for key, value in descriptor.body.items() if not is_extension(key)}

    def _engines_needing(self, copy: Descriptor, first: Descriptor) -> set[str]:
        """Return the names of the engines that cannot load once both of these files are dropped."""
        if copy.kind == "ued":
            return {copy.name, first.name}
        names = set()
        for engine in self._engines.values():
            packs = [
                pack for pack in self._packs() if link("ued", pack.body["engine"]) == engine.link
            ]
            lost = [pack for pack in packs if pack is first or copy.link in links_of(pack)]
            loses_every_pack = bool(lost) and lost == packs
            # In the newer dialect, an engine loads without its scorer.
            is_optional = copy.kind == "uhd" and "heuristic" not in engine.body
            if loses_every_pack or (copy.link in links_of(engine) and not is_optional):
                names.add(engine.name)
        return names

    def _packs(self) -> list[Descriptor]:
        return [each for each in self._first.values() if each.kind == "kdp"]

    def _kernel_faults(self) -> Iterator[Fault]:
        """Yield a fault for each kernel that repeats an id or a metadata tuple within its engine."""
        index = {each.link: each for each in self._first.values()}
        ukds = [each for each in self._first.values() if each.kind == "ukd"]
        taken: dict[tuple[object, ...], Descriptor] = {}
        for pack in self._packs():
            engine = index.get(link("ued", pack.body["engine"]))
            schema = schema_of(pack, index)
            if engine is None or schema is None:
                continue
            defaults = defaults_of(schema.body["fields"])
            fields = [field["name"] for field in schema.body["fields"]]
            for kernel in kernels_of(pack, _kernels_for(pack, ukds)):
                values = defaults | kernel.body.get("metadata", {})
                variant = (pack.body.get("slot"), *(_hashable(values.get(name)) for name in fields))
                repeats = {}
                for device, tier in _tiers(kernel.arches or pack.arches):
                    for what, key in (("id", kernel.link), ("metadata tuple", (tier, variant))):
                        if other := taken.get((engine.link, device, key)):
                            repeats[what] = other
                        taken[engine.link, device, key] = other or kernel
                for what, other in repeats.items():
                    message = (
                        f"{kernel.name} repeats the {what} of {other.name} in {other.path}, "
                        f"so {engine.name} is dropped"
                    )
                    yield Fault(Code.LOADER_DROPS_ENGINE, kernel.path, message)


def _kernels_for(pack: Descriptor, ukds: list[Descriptor]) -> Index:
    """Return the kernels in files of their own whose architectures a pack covers."""
    served = set(pack.arches)
    return {ukd.link: ukd for ukd in ukds if not served or served >= set(ukd.arches)}


def _tiers(arches: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each device that a list of architectures serves, and how directly the list names it.

    A kernel that names a device shadows a generic kernel, so the two do not clash.
    """
    if not arches:
        yield "any", "unrestricted"
    for name in arches:
        if name in TARGETS and TARGETS[name].is_generic:
            yield from ((member, "generic") for member in TARGETS[name].members)
        else:
            yield name, "named"


def _without_scorers(engine: Descriptor) -> Json:
    scorer_keys = ("heuristic", *HEURISTIC_ROLES)
    return {key: value for key, value in engine.body.items() if key not in scorer_keys}


def _hashable(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
