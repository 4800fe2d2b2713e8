"""Open a shard's archives as the provider would, and compare each kernel with its object."""

import functools
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.kernel import Kernel
from krepro.descriptors.base import signature
from krepro.errors import FormatError
from krepro.formats import code_object, kpack
from krepro.formats.amdgpu import Target
from krepro.formats.descriptor_links import Descriptor, entry_serving, sources_of
from krepro.model.finding import Code
from krepro.shards.checks.fault import Fault


@dataclass(frozen=True, slots=True)
class Loadable:
    """What the runtime finds in an object."""

    target: Target
    kernels: tuple[Kernel, ...]  # only those that it exports


@dataclass(frozen=True, slots=True)
class _Launch:
    kernel: Descriptor
    source: Json


@dataclass(frozen=True, slots=True)
class _Opened:
    sha256: str
    target: Target
    signatures: dict[str, list[Json]]  # by exported symbol


class ArchiveChecker:
    """Takes the shards of one root in turn, and counts the entries that it has checked."""

    def __init__(self, already_read: Mapping[str, Loadable]) -> None:
        """`already_read` holds, by SHA-256, objects that this same run has parsed elsewhere."""
        self._already_read = already_read
        self.entries = 0
        self.loose: dict[str, dict[str, str]] = {}  # of the latest shard: see `_check_loose`
        # A generic object is in many shards in a row. Equal stored bytes need opening only once.
        self._of_this_shard: dict[tuple[bytes, int], _Opened] = {}
        self._of_the_last_shard: dict[tuple[bytes, int], _Opened] = {}

    def check(
        self, arch: str, files: Mapping[str, bytes], kernels: list[Descriptor]
    ) -> Iterator[Fault]:
        self._of_the_last_shard = self._of_this_shard
        self._of_this_shard = {}
        self.loose = {}
        users: dict[str, list[_Launch]] = {path: [] for path in files if path.endswith(".kpack")}
        for kernel in kernels:
            for source in sources_of(kernel):
                if library := source.get("library"):
                    path = _archive_path(kernel.path, library)
                    users.setdefault(path, []).append(_Launch(kernel, source))
        for path, its_kernels in users.items():
            if path.startswith(("../", "/")):
                message = f"names {path}, which is outside its shard"
                yield Fault(Code.SHARD_MISSING, its_kernels[0].kernel.path, message)
            elif path not in files:
                message = f"is missing, and {len(its_kernels)} kernels need it"
                yield Fault(Code.SHARD_MISSING, path, message)
            else:
                yield from self._check_archive(arch, path, files[path], its_kernels)

    def _check_archive(
        self, arch: str, path: str, content: bytes, launches: list[_Launch]
    ) -> Iterator[Fault]:
        try:
            archive = kpack.read(content)
        except FormatError as error:
            yield Fault(Code.ARCHIVE_UNREADABLE, path, str(error))
            return
        # What only one of upstream's two readers accepts is a fault too.
        has_its_group = {"group_name", "gfx_arch_family"} <= archive.table.keys()
        if archive.has_trailing_bytes or not has_its_group:
            message = "has bytes after its table of contents, or lacks its group"
            yield Fault(Code.ARCHIVE_UNREADABLE, path, message)
        listed_as = entry_serving(archive.arches, arch) if archive.arches else None
        if listed_as is None:
            yield Fault(Code.ARCHIVE_UNREADABLE, path, f"does not list {arch} in gfx_arches")
            listed_as = arch

        if not launches:
            yield from self._check_loose(path, archive)
        for launch in launches:
            if fault := self._check_kernel(arch, path, archive, launch, listed_as):
                yield fault

        named = {(launch.source["toc_key"], listed_as) for launch in launches}
        for entry in archive.entries.values():
            if launches and (entry.key, entry.arch) not in named:
                yield Fault(Code.ENTRY_EXTRA, path, f"holds {entry.key}, which no descriptor names")
        if len({entry.ordinal for entry in archive.entries.values()}) != len(archive.spans):
            message = "stores an object that its table of contents does not name"
            yield Fault(Code.ENTRY_EXTRA, path, message)

    def _check_loose(self, path: str, archive: kpack.Archive) -> Iterator[Fault]:
        """An archive that no descriptor names. Its entries' digests are kept, by key."""
        digests = self.loose.setdefault(path, {})
        for entry in archive.entries.values():
            self.entries += 1
            try:
                digests[entry.key] = sha256(archive.extract(entry))
            except FormatError as error:
                yield Fault(Code.ENTRY_DAMAGED, path, str(error))

    def _check_kernel(
        self, arch: str, path: str, archive: kpack.Archive, launch: _Launch, listed_as: str
    ) -> Fault | None:
        name = launch.kernel.name
        source = launch.source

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
            return fault(Code.ENTRY_MISMATCH, "has another signature than its descriptor")
        return None

    def _open(self, archive: kpack.Archive, entry: kpack.Entry) -> _Opened:
        key = (archive.stored(entry), entry.original_size)
        opened = self._of_this_shard.get(key) or self._of_the_last_shard.get(key)
        if opened is None:
            content = archive.extract(entry)
            digest = sha256(content)
            loadable = self._already_read.get(digest) or _loadable_in(content)
            signatures = {kernel.symbol: signature(kernel.arguments) for kernel in loadable.kernels}
            opened = _Opened(digest, loadable.target, signatures)
        if len(opened.target.members) > 1:
            self._of_this_shard[key] = opened
        return opened


@functools.lru_cache(maxsize=256)  # a pack's kernels all name the same
def _archive_path(descriptor_path: str, library: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(descriptor_path), library))


def _loadable_in(content: bytes) -> Loadable:
    code = code_object.read(content)
    return Loadable(
        code.target, tuple(each for each in code.kernels if each.symbol in code.loadable)
    )
