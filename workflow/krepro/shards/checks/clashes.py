"""The engines that hipDNN's loader drops because two descriptors of a root have one name, id or tuple."""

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
from krepro.formats.descriptor_rules import is_extension
from krepro.model.finding import Code
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.loader_rules import defaults_of

_OF_KERNELS = ("kdp", "ukd")  # one id may stand for several of these, with other architectures

_Identity = tuple[Link, tuple[str, ...]]


class Clashes:
    """Takes a root's descriptors, whose paths are from that root. Equal copies count as one."""

    def __init__(self) -> None:
        self._first: dict[_Identity, Descriptor] = {}
        self._differing: list[tuple[Descriptor, Descriptor]] = []
        self._engines: dict[str, Descriptor] = {}  # by name
        self._namesakes: list[tuple[Descriptor, Descriptor]] = []

    def add(self, descriptor: Descriptor) -> None:
        arches = tuple(sorted(descriptor.arches)) if descriptor.kind in _OF_KERNELS else ()
        first = self._first.setdefault((descriptor.link, arches), descriptor)
        if first is not descriptor:
            if _as_compared(first) != _as_compared(descriptor):
                self._differing.append((descriptor, first))
        elif descriptor.kind == "ued":
            namesake = self._engines.setdefault(descriptor.name, descriptor)
            if namesake is not descriptor:
                self._namesakes.append((descriptor, namesake))

    def take_faults(self) -> list[Fault]:
        """Those of what was added since the last call. The kernels are then forgotten, to save memory."""
        faults = []
        for copy, first in self._differing:
            message = f"has the id of {first.path} but differs, so both are dropped"
            faults.append(Fault(Code.LOADER_DROPS_FILE, copy.path, message))
            for name in sorted(self._engines_needing(copy, first)):
                message = f"{name} is dropped, as this file has the id of {first.path} but differs"
                faults.append(Fault(Code.LOADER_DROPS_ENGINE, copy.path, message))
        for engine, first in self._namesakes:
            message = (
                f"another engine is also called {engine.name}, in {first.path}, so both are dropped"
            )
            faults.append(Fault(Code.LOADER_DROPS_ENGINE, engine.path, message))
        faults += self._kernel_faults()

        self._differing = []
        self._namesakes = []
        self._first = {
            key: each for key, each in self._first.items() if each.kind not in _OF_KERNELS
        }
        return faults

    def _engines_needing(self, copy: Descriptor, first: Descriptor) -> set[str]:
        """Those that have no schema or no pack without it."""
        if copy.kind == "ued":
            return {copy.name, first.name}
        names = set()
        for engine in self._engines.values():
            packs = [
                each for each in self._packs() if link("ued", each.body["engine"]) == engine.link
            ]
            lost = [pack for pack in packs if pack is first or copy.link in links_of(pack)]
            may_do_without = copy.kind == "uhd" and "heuristic" not in engine.body
            if (lost and lost == packs) or (copy.link in links_of(engine) and not may_do_without):
                names.add(engine.name)
        return names

    def _packs(self) -> list[Descriptor]:
        return [each for each in self._first.values() if each.kind == "kdp"]

    def _kernel_faults(self) -> Iterator[Fault]:
        index = {each.link: each for each in self._first.values()}
        taken: dict[tuple[object, ...], Descriptor] = {}
        for pack in self._packs():
            engine = index.get(link("ued", pack.body["engine"]))
            schema = schema_of(pack, index)
            if engine is None or schema is None:
                continue
            defaults = defaults_of(schema.body["fields"])
            fields = [field["name"] for field in schema.body["fields"]]
            for kernel in kernels_of(pack, self._kernels_for(pack)):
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

    def _kernels_for(self, pack: Descriptor) -> Index:
        """Of the kernels in files of their own, the copies that belong with a pack."""
        kernels = (each for each in self._first.values() if each.kind == "ukd")
        served = set(pack.arches)
        return {each.link: each for each in kernels if not served or served >= set(each.arches)}


def _tiers(arches: list[str]) -> Iterator[tuple[str, str]]:
    """Each device that a list serves, and how. A kernel that names it shadows a generic one."""
    if not arches:
        yield "any", "unrestricted"
    for name in arches:
        if name in TARGETS and TARGETS[name].is_generic:
            yield from ((member, "generic") for member in TARGETS[name].members)
        else:
            yield name, "named"


def _as_compared(descriptor: Descriptor) -> Json:
    """Newer loaders pass over the provenance and the extensions."""
    return {key: value for key, value in descriptor.body.items() if not is_extension(key)}


def _hashable(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
