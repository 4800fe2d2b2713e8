"""Follow a hipDNN descriptor's references to other descriptors, files, symbols and architectures.

hipDNN names each kind of descriptor with three letters. An engine (UED) has a schema for its
metadata (KMD), and may have scorers (UHD). Each of its packs (KDP) has matchers (UMD), a dispatcher
(UDD), and one descriptor for each kernel (UKD).
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_rules import HEURISTIC_ROLES, MODEL_ADAPTERS


class Link(NamedTuple):
    """A reference to a descriptor: its kind, and its id in lower case."""

    kind: str
    id: str


def link(kind: str, identifier: str) -> Link:
    """Return the reference to the descriptor with this kind and id."""
    return Link(kind, identifier.lower())


@dataclass(frozen=True, slots=True)
class Descriptor:
    """A descriptor from a file that has passed validation."""

    path: str  # the descriptor's file, which for a UKD may be the file of its pack
    kind: str
    body: Json

    @property
    def link(self) -> Link:
        """Return the reference by which other descriptors name this one."""
        return link(self.kind, self.body["id"])

    @property
    def name(self) -> str:
        return str(self.body["name"])

    @property
    def arches(self) -> list[str]:
        """Return the architectures that the descriptor lists.

        An empty list means every device or, for a kernel, the architectures of its pack.
        """
        return list(self.body.get("arch", ()))

    def beside(self, relative: str) -> str:
        """Resolve a path that is relative to the descriptor's file, to a path from the root."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), relative))


Index = Mapping[Link, Descriptor]


def links_of(descriptor: Descriptor) -> Iterator[Link]:
    """Yield a descriptor's direct references to other descriptors."""
    body = descriptor.body
    if descriptor.kind == "kdp":
        yield link("ued", body["engine"])
        yield link("udd", body["dispatch"])
        for matcher in body["matchers"]:
            yield link("umd", matcher)
        for kernel in body["kernelDescriptors"]:
            if isinstance(kernel, str):
                yield link("ukd", kernel)
    elif descriptor.kind == "ued":
        if "heuristic" in body:
            yield link("uhd", body["heuristic"])
        for slot in slots_of(descriptor).values():
            yield link("kmd", slot["metadata"])
        for engine_or_slot in (body, *body.get("slots", ())):
            yield from _scorer_links(engine_or_slot)


def _scorer_links(engine_or_slot: Json) -> Iterator[Link]:
    for role in HEURISTIC_ROLES:
        for value in engine_or_slot.get(role, {}).values():
            scorer_ids = [value] if isinstance(value, str) else value
            for scorer_id in scorer_ids:
                yield link("uhd", scorer_id)


def slots_of(engine: Descriptor) -> dict[str | None, Json]:
    """Return an engine's slots, the parts that have `metadata` and `knobs`, by name.

    An engine without slots counts as a single slot, whose name is None.
    """
    if "metadata" in engine.body:
        return {None: engine.body}
    return {slot["name"]: slot for slot in engine.body.get("slots", ())}


def schema_of(pack: Descriptor, index: Index) -> Descriptor | None:
    """Return the metadata schema (KMD) of a pack's kernels, or None if the index lacks it."""
    engine = index.get(link("ued", pack.body["engine"]))
    slot = slots_of(engine).get(pack.body.get("slot")) if engine else None
    return index.get(link("kmd", slot["metadata"])) if slot else None


def reached_from(start: Descriptor, index: Index) -> list[Descriptor]:
    """Return the descriptors in the index that `start` refers to, directly or indirectly."""
    reached: dict[Link, Descriptor] = {}
    pending = list(links_of(start))
    while pending:
        reference = pending.pop()
        if reference in index and reference not in reached:
            reached[reference] = index[reference]
            pending += links_of(index[reference])
    return list(reached.values())


def kernels_of(pack: Descriptor, index: Index) -> list[Descriptor]:
    """Return a pack's kernel descriptors: those inside it, and those that it names by id."""
    kernels = []
    for item in pack.body["kernelDescriptors"]:
        if not isinstance(item, str):
            kernels.append(Descriptor(pack.path, "ukd", item))
        elif named := index.get(link("ukd", item)):
            kernels.append(named)
    return kernels


def sources_of(kernel: Descriptor) -> list[Json]:
    """Return a kernel descriptor's sources, one for each of its launches."""
    body = kernel.body
    return list(body["sources"].values()) if "sources" in body else [body["kernel_source"]]


def model_of(descriptor: Descriptor) -> str | None:
    """Return the path of a scorer's trained model, or None if it has none."""
    body = descriptor.body
    name = None
    if body.get("kind") == "model":
        name = body["payload"]
    elif body.get("adapter") in MODEL_ADAPTERS:
        settings = body[body["adapter"]]
        name = settings.get("artifact") or settings.get("library")
    return descriptor.beside(name) if isinstance(name, str) else None


def symbol_of(descriptor: Descriptor) -> str | None:
    """Return the native symbol that a descriptor requires, or None.

    If that symbol is missing, the provider drops the engine that uses the descriptor. A scorer in
    the newer `adapter` dialect requires none, because a missing symbol only disables its role.
    """
    body = descriptor.body
    if body.get("kind") == "native":
        return str(body["payload"])
    symbol: str | None = body.get("match_symbol") or body.get("dispatch_symbol")
    return symbol or body.get("graph_match", {}).get("native")


def matching_arch_entry(arches: Sequence[str], arch: str) -> str | None:
    """Return the name under which a list of architectures covers `arch`, or None.

    The architecture's own name wins over a generic target. An empty list covers every device.
    """
    if not arches or arch in arches:
        return arch
    return next((name for name in arches if arch in members_of([name])), None)
