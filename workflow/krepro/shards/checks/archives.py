"""Open a shard's archives as the provider would, and compare each kernel with its object."""

import functools
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.kernel import Kernel
from krepro.descriptors.base import signature
from krepro.errors import FormatError
from krepro.formats import code_object, kpack
from krepro.formats.amdgpu import Target
from krepro.formats.descriptor_links import Descriptor, matching_arch_entry, sources_of
from krepro.model.finding import Code
from krepro.shards.checks.fault import Fault
from krepro.storage.file_bytes import sliceable


@dataclass(frozen=True, slots=True)
class Loadable:
    """The target and the kernels that the HIP runtime finds in an object."""

    target: Target
    kernels: tuple[Kernel, ...]  # only the exported kernels


@dataclass(frozen=True, slots=True)
class _Reference:
    """A kernel descriptor's reference to an entry of an archive."""

    kernel: Descriptor
    source: Json


@dataclass(frozen=True, slots=True)
class _Opened:
    """The facts about a decompressed object that its descriptors must agree with."""

    sha256: str
    target: Target
    signatures: dict[str, list[Json]]  # by exported symbol


class ArchiveChecker:
    """Checks the archives of one shard after another, and counts their entries.

    `already_read` holds the objects that this run has parsed elsewhere, by their digests.
    """

    def __init__(self, already_read: Mapping[str, Loadable]) -> None:
        self._already_read = already_read
        self.entries = 0
        # For each archive of the latest shard that no descriptor names, its entries' digests by key.
        self.undescribed: dict[str, dict[str, str]] = {}
        # A generic object is in many shards in a row, so it is cached by its compressed bytes' digest.
        self._cache: dict[tuple[str, int], _Opened] = {}
        self._previous_cache: dict[tuple[str, int], _Opened] = {}

    def check(
        self, arch: str, files: Mapping[str, bytes | Path], kernels: list[Descriptor]
    ) -> Iterator[Fault]:
        """Yield the faults of a shard's archives, and of its kernels' references to them."""
        self._previous_cache = self._cache
        self._cache = {}
        self.undescribed = {}
        by_archive: dict[str, list[_Reference]] = {
            path: [] for path in files if path.endswith(".kpack")
        }
        for kernel in kernels:
            for source in sources_of(kernel):
                if library := source.get("library"):
                    path = _archive_path(kernel.path, library)
                    by_archive.setdefault(path, []).append(_Reference(kernel, source))
        for path, references in by_archive.items():
            if path.startswith(("../", "/")):
                message = f"names {path}, which is outside its shard"
                yield Fault(Code.SHARD_MISSING, references[0].kernel.path, message)
            elif path not in files:
                message = f"is missing, and {len(references)} kernels need it"
                yield Fault(Code.SHARD_MISSING, path, message)
            else:
                with sliceable(files[path]) as content:
                    yield from self._check_archive(arch, path, content, references)

    def _check_archive(
        self, arch: str, path: str, content: kpack.Sliceable, references: list[_Reference]
    ) -> Iterator[Fault]:
        try:
            archive = kpack.read(content)
        except FormatError as error:
            yield Fault(Code.ARCHIVE_UNREADABLE, path, str(error))
            return
        # Upstream has two readers, and both must accept the archive.
        has_its_group = {"group_name", "gfx_arch_family"} <= archive.table.keys()
        if archive.has_trailing_bytes or not has_its_group:
            message = "has bytes after its table of contents, or lacks its group"
            yield Fault(Code.ARCHIVE_UNREADABLE, path, message)
        listed_as = matching_arch_entry(archive.arches, arch) if archive.arches else None
        if listed_as is None:
            yield Fault(Code.ARCHIVE_UNREADABLE, path, f"does not list {arch} in gfx_arches")
            listed_as = arch

        if not references:
            yield from self._check_undescribed(path, archive)
        for reference in references:
            if fault := self._check_kernel(arch, path, archive, reference, listed_as):
                yield fault

        named = {(reference.source["toc_key"], listed_as) for reference in references}
        for entry in archive.entries.values():
            if references and (entry.key, entry.arch) not in named:
                yield Fault(Code.ENTRY_EXTRA, path, f"holds {entry.key}, which no descriptor names")
        if len({entry.ordinal for entry in archive.entries.values()}) != len(archive.spans):
            message = "stores an object that its table of contents does not name"
            yield Fault(Code.ENTRY_EXTRA, path, message)

    def _check_undescribed(self, path: str, archive: kpack.Archive) -> Iterator[Fault]:
        """Decompress each entry of an archive that no descriptor names, and note its digest."""
        digests = self.undescribed.setdefault(path, {})
        for entry in archive.entries.values():
            self.entries += 1
            try:
                digests[entry.key] = sha256(archive.extract(entry))
            except FormatError as error:
                yield Fault(Code.ENTRY_DAMAGED, path, str(error))

    def _check_kernel(
        self, arch: str, path: str, archive: kpack.Archive, reference: _Reference, listed_as: str
    ) -> Fault | None:
        """Return the first way in which an entry disagrees with its kernel's descriptor, if any."""
        name = reference.kernel.name
        source = reference.source

        def fault(code: Code, what: str) -> Fault:
            return Fault(code, path, f"the object of {name} {what}")

        entry = archive.entries.get((source["toc_key"], listed_as))
        if entry is None:
            return Fault(Code.ENTRY_MISSING, path, f"has no entry {source['toc_key']} for {name}")
        self.entries += 1
        try:
            opened = self._open(archive, entry)
        except FormatError as error:
            return fault(Code.ENTRY_DAMAGED, f"is unusable: {error}")
        if opened.sha256 != source["sha256"]:
            return fault(Code.ENTRY_DAMAGED, "does not have its descriptor's SHA-256")
        if arch not in opened.target.members:
            return fault(Code.ENTRY_MISMATCH, f"is built for {opened.target.name}")
        if source["symbol"] not in opened.signatures:
            return fault(Code.ENTRY_MISMATCH, f"has no kernel {source['symbol']}")
        if opened.signatures[source["symbol"]] != source["signature"]:
            return fault(Code.ENTRY_MISMATCH, "has a different signature from its descriptor")
        return None

    def _open(self, archive: kpack.Archive, entry: kpack.Entry) -> _Opened:
        key = (sha256(archive.stored(entry)), entry.original_size)
        opened = self._cache.get(key) or self._previous_cache.get(key)
        if opened is None:
            content = archive.extract(entry)
            digest = sha256(content)
            loadable = self._already_read.get(digest) or _parse_object(content)
            signatures = {kernel.symbol: signature(kernel.arguments) for kernel in loadable.kernels}
            opened = _Opened(digest, loadable.target, signatures)
        if len(opened.target.members) > 1:
            self._cache[key] = opened
        return opened


@functools.lru_cache(maxsize=256)  # all kernels of a pack name the same archive
def _archive_path(descriptor_path: str, library: str) -> str:
    """Resolve a descriptor's `library`, which is relative to it, to a path in the shard."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(descriptor_path), library))


def _parse_object(content: bytes) -> Loadable:
    code = code_object.read(content)
    exported = tuple(kernel for kernel in code.kernels if kernel.symbol in code.loadable)
    return Loadable(code.target, exported)
