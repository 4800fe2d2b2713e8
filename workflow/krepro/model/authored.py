"""Reads and validates authored descriptors, which were written elsewhere and ship unchanged."""

import codecs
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
    kernels_of,
    links_of,
    matching_arch_entry,
    model_of,
    sources_of,
)
from krepro.formats.paths import stays_inside


@dataclass(frozen=True)
class AuthoredKernel:
    """A kernel's descriptor, with the pack that lists it."""

    pack: Descriptor
    ukd: Descriptor

    @property
    def arches(self) -> list[str]:
        """The architectures that the kernel lists, or its pack's if it lists none."""
        return self.ukd.arches or self.pack.arches

    @property
    def objects(self) -> list[str]:
        """The path of the object of each launch, relative to the descriptor root."""
        return [self.ukd.beside(source["file"]) for source in sources_of(self.ukd)]


@dataclass(frozen=True)
class Authored:
    """A descriptor root in upstream's authored form, without its objects."""

    folder: str  # relative to the workspace's root
    files: Mapping[str, bytes]  # by path relative to `folder`
    descriptors: tuple[Descriptor, ...]

    @functools.cached_property
    def index(self) -> Index:
        """The descriptors by kind and id."""
        return {descriptor.link: descriptor for descriptor in self.descriptors}

    @functools.cached_property
    def packs(self) -> list[Descriptor]:
        """The descriptors that are packs (KDPs)."""
        return [descriptor for descriptor in self.descriptors if descriptor.kind == "kdp"]

    @functools.cached_property
    def kernels(self) -> list[AuthoredKernel]:
        """The kernels of all packs."""
        kernels = []
        for pack in self.packs:
            kernels += [AuthoredKernel(pack, ukd) for ukd in kernels_of(pack, self.index)]
        return kernels


def read(folder: str, files: Mapping[str, bytes]) -> Authored:
    """Parse the descriptors among a folder's files. Raise FormatError for an invalid one."""
    descriptors = []
    for path, content in files.items():
        try:
            descriptor = read_descriptor(path, content)
        except FormatError as error:
            raise FormatError(f"{folder}/{path}: {error}; correct it") from None
        if descriptor is not None:
            descriptors.append(descriptor)
    return Authored(folder, files, tuple(descriptors))


def read_descriptor(path: str, content: bytes) -> Descriptor | None:
    """Parse a file as an authored descriptor, or return None if its name is not a descriptor's."""
    kind = descriptor_rules.kind_of(path)
    if kind is None:
        return None
    body = descriptor_rules.read(content.removeprefix(codecs.BOM_UTF8), kind, is_authored=True)
    return Descriptor(path, kind, body)


def find_faults(authored: Authored) -> Iterator[tuple[str, str]]:
    """Yield the path and the reason for each file that prevents packing without a compiler."""
    first_copies: dict[tuple[object, ...], Descriptor] = {}
    for descriptor in authored.descriptors:
        # Packs for different architectures may share an id.
        arches = sorted(descriptor.arches) if descriptor.kind == "kdp" else []
        first = first_copies.setdefault((descriptor.link, *arches), descriptor)
        if first.body != descriptor.body:
            yield descriptor.path, f"has the id of {first.path}, but differs from it"
        for message in _find_broken_references(descriptor, authored):
            yield descriptor.path, message
    for pack in authored.packs:
        id_counts = Counter(ukd.link.id for ukd in kernels_of(pack, authored.index))
        for identifier, count in id_counts.items():
            if count > 1:
                yield pack.path, f"has two kernels with the id {identifier}"
    for kernel in authored.kernels:
        if fault := _find_kernel_fault(kernel):
            yield kernel.ukd.path, f"{kernel.ukd.name} {fault}"


def _find_broken_references(descriptor: Descriptor, authored: Authored) -> Iterator[str]:
    """Yield a message for each descriptor or model that a descriptor names and the root lacks."""
    for link in links_of(descriptor):
        # In the newer dialect, the loader keeps an engine whose scorer is missing.
        is_optional = link.kind == "uhd" and "heuristic" not in descriptor.body
        if link not in authored.index and not is_optional:
            yield f"names the {link.kind.upper()} {link.id}, which no file has"
    model = model_of(descriptor)
    if model and model not in authored.files:
        yield f"names the model {model}, which is not there"


def _find_kernel_fault(kernel: AuthoredKernel) -> str | None:
    """Return the first reason why a kernel cannot be packed from its object, or None."""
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
        if matching_arch_entry(kernel.arches, arch) != matching_arch_entry(
            kernel.pack.arches, arch
        ):
            return f"serves {arch} by another name than its pack does"
    return None


def name_in_folder(target: str, path: str) -> str:
    """Return the name in a target's folder of the object at an authored path.

    That is the part after `<target>/`, or the whole path if it has no such folder.
    """
    _, separator, rest = f"/{path}".partition(f"/{target}/")
    return rest if separator else path
