"""Descriptors that were written elsewhere, in upstream's authored form, and ship as they are."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.amdgpu import members_of
from krepro.formats.descriptor_links import (
    Descriptor,
    Index,
    entry_serving,
    kernels_of,
    links_of,
    model_of,
    sources_of,
)
from krepro.formats.paths import stays_inside

_BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class AuthoredKernel:
    """A kernel of a pack."""

    pack: Descriptor
    ukd: Descriptor

    @property
    def arches(self) -> list[str]:
        return self.ukd.arches or self.pack.arches

    @property
    def objects(self) -> list[str]:
        """From the root: that of each launch."""
        return [self.ukd.beside(source["file"]) for source in sources_of(self.ukd)]


@dataclass(frozen=True)
class Authored:
    """A descriptor root without its objects."""

    folder: str  # from the workspace's root
    files: Mapping[str, bytes]  # from that folder
    descriptors: tuple[Descriptor, ...]

    @functools.cached_property
    def index(self) -> Index:
        return {each.link: each for each in self.descriptors}

    @functools.cached_property
    def packs(self) -> list[Descriptor]:
        return [each for each in self.descriptors if each.kind == "kdp"]

    @functools.cached_property
    def kernels(self) -> list[AuthoredKernel]:
        return [
            AuthoredKernel(pack, ukd) for pack in self.packs for ukd in kernels_of(pack, self.index)
        ]


def read(folder: str, files: Mapping[str, bytes]) -> Authored:
    descriptors: list[Descriptor] = []
    for path, content in files.items():
        try:
            descriptors += filter(None, [descriptor_in(path, content)])
        except FormatError as error:
            raise FormatError(f"{folder}/{path}: {error}; correct it") from None
    return Authored(folder, files, tuple(descriptors))


def descriptor_in(path: str, content: bytes) -> Descriptor | None:
    """None for any other file."""
    kind = descriptor_rules.kind_of(path)
    if kind is None:
        return None
    body = descriptor_rules.read(content.removeprefix(_BOM), kind, is_authored=True)
    return Descriptor(path, kind, body)


def faults(authored: Authored) -> Iterator[tuple[str, str]]:
    """Each file that keeps the root from being packed from objects alone, with the reason."""
    first_copies: dict[tuple[object, ...], Descriptor] = {}
    for each in authored.descriptors:
        arches = sorted(each.arches) if each.kind == "kdp" else []
        first = first_copies.setdefault((each.link, *arches), each)
        if first.body != each.body:
            yield each.path, f"has the id of {first.path}, but differs from it"
        for wanted in links_of(each):
            only_loses_a_role = wanted.kind == "uhd" and "heuristic" not in each.body
            if wanted not in authored.index and not only_loses_a_role:
                yield each.path, f"names the {wanted.kind.upper()} {wanted.id}, which no file has"
        if (model := model_of(each)) and model not in authored.files:
            yield each.path, f"names the model {model}, which is not there"
    for pack in authored.packs:
        ids = Counter(ukd.link.id for ukd in kernels_of(pack, authored.index))
        for identifier in (each for each in ids if ids[each] > 1):
            yield pack.path, f"has two kernels with the id {identifier}"
    for kernel in authored.kernels:
        if fault := _fault_of(kernel):
            yield kernel.ukd.path, f"{kernel.ukd.name} {fault}"


def _fault_of(kernel: AuthoredKernel) -> str | None:
    for source in sources_of(kernel.ukd):
        if source["kind"] != "hsaco":
            return f"is only a source, of the kind `{source['kind']}`, and has no object"
    if not all(map(stays_inside, kernel.objects)):
        return "names an object outside the descriptors' root"
    if not kernel.arches:
        return "lists no architecture, and nor does its pack"
    if kernel.pack.arches and not members_of(kernel.arches) <= members_of(kernel.pack.arches):
        return "lists an architecture that its pack does not"
    for arch in members_of(kernel.arches):
        if entry_serving(kernel.arches, arch) != entry_serving(kernel.pack.arches, arch):
            return f"serves {arch} by another name than its pack does"
    return None


def file_in(target: str, path: str) -> str:
    """The name in a target's folder of the object at an authored path."""
    _, is_below_it, rest = f"/{path}".partition(f"/{target}/")
    return rest if is_below_it else path
