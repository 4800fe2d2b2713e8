"""What a hipDNN descriptor refers to: other descriptors, files, symbols and architectures.

hipDNN names each kind with three letters. An engine (UED) has a schema of its metadata (KMD) and
perhaps scorers (UHD). Each of its packs (KDP) has matchers (UMD), a dispatcher (UDD), and one
descriptor for each kernel (UKD).
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from krepro.common import Json
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_rules import HEURISTIC_ROLES, MODEL_ADAPTERS


class Link(NamedTuple):
    """A descriptor's kind, and its id in lower case."""

    kind: str
    id: str


def link(kind: str, identifier: str) -> Link:
    return Link(kind, identifier.lower())


@dataclass(frozen=True, slots=True)
class Descriptor:
    """One descriptor that has passed the rules for its file."""

    path: str  # of its file, which for a UKD may be its pack's
    kind: str
    body: Json

    @property
    def link(self) -> Link:
        return link(self.kind, self.body["id"])

    @property
    def name(self) -> str:
        return str(self.body["name"])

    @property
    def arches(self) -> list[str]:
        """Empty means every device, or for a kernel those of its pack."""
        return list(self.body.get("arch", ()))

    def beside(self, relative: str) -> str:
        """A path that it names, from its root."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), relative))


Index = Mapping[Link, Descriptor]


def links_of(descriptor: Descriptor) -> Iterator[Link]:
    body = descriptor.body
    if descriptor.kind == "kdp":
        yield link("ued", body["engine"])
        yield link("udd", body["dispatch"])
        yield from (link("umd", matcher) for matcher in body["matchers"])
        yield from (
            link("ukd", item) for item in body["kernelDescriptors"] if isinstance(item, str)
        )
    elif descriptor.kind == "ued":
        if "heuristic" in body:
            yield link("uhd", body["heuristic"])
        for slot in slots_of(descriptor).values():
            yield link("kmd", slot["metadata"])
        for holder in (body, *body.get("slots", ())):
            yield from _scorers(holder)


def _scorers(holder: Json) -> Iterator[Link]:
    for role in HEURISTIC_ROLES:
        for ids in holder.get(role, {}).values():
            yield from (link("uhd", each) for each in ([ids] if isinstance(ids, str) else ids))


def slots_of(engine: Descriptor) -> dict[str | None, Json]:
    """The parts that have `metadata` and `knobs`, by name. A plain engine is one, with no name."""
    if "metadata" in engine.body:
        return {None: engine.body}
    return {slot["name"]: slot for slot in engine.body.get("slots", ())}


def schema_of(pack: Descriptor, index: Index) -> Descriptor | None:
    engine = index.get(link("ued", pack.body["engine"]))
    slot = slots_of(engine).get(pack.body.get("slot")) if engine else None
    return index.get(link("kmd", slot["metadata"])) if slot else None


def reached_from(start: Descriptor, index: Index) -> list[Descriptor]:
    """All that it refers to, directly or not, as far as the index has it."""
    reached: dict[Link, Descriptor] = {}
    pending = list(links_of(start))
    while pending:
        each = pending.pop()
        if each in index and each not in reached:
            reached[each] = index[each]
            pending += links_of(index[each])
    return list(reached.values())


def kernels_of(pack: Descriptor, index: Index) -> list[Descriptor]:
    """A pack holds a kernel's descriptor, or names one by its id."""
    kernels = []
    for item in pack.body["kernelDescriptors"]:
        if not isinstance(item, str):
            kernels.append(Descriptor(pack.path, "ukd", item))
        elif named := index.get(link("ukd", item)):
            kernels.append(named)
    return kernels


def sources_of(kernel: Descriptor) -> list[Json]:
    """One for each of its launches."""
    body = kernel.body
    return list(body["sources"].values()) if "sources" in body else [body["kernel_source"]]


def model_of(descriptor: Descriptor) -> str | None:
    """The file of a scorer's trained model."""
    body = descriptor.body
    name = None
    if body.get("kind") == "model":
        name = body["payload"]
    elif body.get("adapter") in MODEL_ADAPTERS:
        settings = body[body["adapter"]]
        name = settings.get("artifact") or settings.get("library")
    return descriptor.beside(name) if isinstance(name, str) else None


def symbol_of(descriptor: Descriptor) -> str | None:
    """The native symbol without which the provider drops the engine that reaches it."""
    body = descriptor.body
    if body.get("kind") == "native":  # under the newer dialect, only the scorer's role is lost
        return str(body["payload"])
    symbol: str | None = body.get("match_symbol") or body.get("dispatch_symbol")
    return symbol or body.get("graph_match", {}).get("native")


def entry_serving(arches: Sequence[str], arch: str) -> str | None:
    """The name under which a list serves a device: its own before a generic one."""
    if not arches or arch in arches:
        return arch
    return next((name for name in arches if arch in members_of([name])), None)
