"""Open a shard's archives as the provider would, and compare each kernel with its object."""

import functools
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.kernel import Argument, Kernel
from krepro.errors import FormatError
from krepro.formats import code_object, kpack
from krepro.formats.amdgpu import Target
from krepro.operations.shards.loader import Document, Fault

Parsed = tuple[Target, tuple[Kernel, ...]]  # only the kernels that it exports


@dataclass(frozen=True, slots=True)
class _Facts:
    sha256: str
    arches: tuple[str, ...]
    target: str
    signatures: dict[str, list[Json]]  # by exported symbol


@functools.lru_cache(maxsize=256)
def _signature(arguments: tuple[Argument, ...]) -> list[Json]:
    return [argument.to_json() for argument in arguments]


class ArchiveChecker:
    def __init__(self, parsed: Mapping[str, Parsed]) -> None:
        """`parsed` holds, by SHA-256, objects that this same run has read elsewhere."""
        self._parsed = parsed
        self.entries = 0
        # A generic object is in many shards. Equal stored bytes need opening only once.
        self._known: dict[tuple[bytes, int], _Facts] = {}
        self._previous: dict[tuple[bytes, int], _Facts] = {}

    def check(
        self, arch: str, files: Mapping[str, bytes], kernels: list[Document]
    ) -> Iterator[Fault]:
        self._previous, self._known = self._known, {}
        users: dict[str, list[Document]] = {path: [] for path in files if path.endswith(".kpack")}
        libraries: dict[tuple[str, str], str] = {}
        for kernel in kernels:
            if library := kernel.body["kernel_source"].get("library"):
                if (kernel.path, library) not in libraries:
                    joined = posixpath.join(posixpath.dirname(kernel.path), library)
                    libraries[kernel.path, library] = posixpath.normpath(joined)
                users.setdefault(libraries[kernel.path, library], []).append(kernel)
        for path, its_kernels in users.items():
            if path.startswith(("../", "/")):
                yield (
                    "archive-missing",
                    its_kernels[0].path,
                    f"names {path}, which is outside its shard",
                )
            elif path not in files:
                yield "archive-missing", path, f"is missing, and {len(its_kernels)} kernels need it"
            else:
                try:
                    archive = kpack.read(files[path])
                except FormatError as error:
                    yield "archive-unreadable", path, str(error)
                    continue
                for code, message in self._check_archive(arch, archive, its_kernels):
                    yield code, path, message

    def _check_archive(
        self, arch: str, archive: kpack.Archive, kernels: list[Document]
    ) -> Iterator[tuple[str, str]]:
        # What only one of upstream's two readers accepts is a fault too.
        if (
            archive.has_trailing_bytes
            or not {"group_name", "gfx_arch_family"} <= archive.table.keys()
        ):
            yield "archive-unreadable", "has bytes after its table of contents, or lacks its group"
        if arch not in archive.arches:
            yield "archive-unreadable", f"does not list {arch} in gfx_arches"
        unused = dict(archive.entries)
        for kernel in kernels:
            name, source = kernel.body["name"], kernel.body["kernel_source"]
            entry = archive.entries.get((source["toc_key"], arch))
            unused.pop((source["toc_key"], arch), None)
            if entry is None:
                yield "entry-missing", f"has no entry {source['toc_key']} for {name}"
                continue
            self.entries += 1
            try:
                facts = self._facts(archive, entry)
            except FormatError as error:
                yield "entry-damaged", f"the object of {name} is unusable: {error}"
                continue
            if facts.sha256 != source["sha256"]:
                yield (
                    "entry-damaged",
                    f"the object of {name} does not have its descriptor's SHA-256",
                )
            elif arch not in facts.arches:
                yield "entry-mismatch", f"the object of {name} is built for {facts.target}"
            elif source["symbol"] not in facts.signatures:
                yield "entry-mismatch", f"the object of {name} has no kernel {source['symbol']}"
            elif facts.signatures[source["symbol"]] != source["signature"]:
                yield (
                    "entry-mismatch",
                    f"the object of {name} has another signature than its descriptor",
                )
        for key, _ in unused if kernels else ():
            yield "entry-extra", f"holds {key}, which no descriptor names"
        if len({entry.ordinal for entry in archive.entries.values()}) != len(archive.spans):
            yield "entry-extra", "stores an object that its table of contents does not name"

    def _facts(self, archive: kpack.Archive, entry: kpack.Entry) -> _Facts:
        key = (archive.stored(entry), entry.original_size)
        facts = self._known.get(key) or self._previous.get(key)
        if facts is None:
            content = archive.extract(entry)
            digest = sha256(content)
            target, kernels = self._parsed.get(digest) or _parse(content)
            signatures = {kernel.symbol: _signature(kernel.arguments) for kernel in kernels}
            facts = _Facts(digest, target.members, target.name, signatures)
        if len(facts.arches) > 1:
            self._known[key] = facts
        return facts


def _parse(content: bytes) -> Parsed:
    code = code_object.read(content)
    return code.target, tuple(each for each in code.kernels if each.symbol in code.loadable)
